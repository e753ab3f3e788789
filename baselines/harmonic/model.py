"""One learned step between Fourier features, applied T times.

A number is a point on a circle of N points, and its features are the harmonics of that circle. The
step is linear: it mixes the harmonics of x into a code, and scores each possible next x by the same
kind of code. The codes start random, and each belongs to a frequency, none to an x or an N.

With every harmonic in use it would be a table in another basis. But they compete for one unit of
amplitude, and a few strong ones give far sharper answers than many weak ones. So training finds the
periods that the data has, which are N's primes, and those hold for x that it never met.

It learns no multiplication. It needs to see most residues of each period, to score all N answers,
and to read the numerals, so it cannot reach large moduli, new primes or Hard's disguise.
"""

import math
from collections import Counter

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmark import ModelSpec, OptimizerBundle, OptimizerSpec, Submission
from kit import nn as parts

WIDTH = 48
BANDS = 8192  # of frequency, each with its own weights
SHARPNESS = 0.2  # the logits' scale, as a share of N. Near 1 it would be enough to memorise
LEARNING_RATE = 0.1
WEIGHT_DECAY = 0.1  # it also lets a frequency that lost its amplitude come back
CURRICULUM = 0.3  # the share of the budget spent on the shallowest rows alone
MODULI_PER_STEP = 2
ROWS_PER_MODULUS = 1024
MAX_MODULUS = 2 * BANDS  # rows with a larger N get a guess


class Harmonic(nn.Module):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        torch.set_flush_denormal(True)  # most probabilities end near zero, where a CPU is slow
        self.config, self.places = spec, parts.places_of(spec)
        self.codes = nn.Parameter(torch.randn(BANDS + 1, 2, 2 * WIDTH))  # for x, and for the next x
        self.amplitudes = nn.Parameter(torch.zeros(BANDS + 1))
        self.guess = nn.Parameter(torch.zeros(self.places, 10))
        self.stride = 0  # the T that one step stands for: some datasets train on even T alone
        self.loop, self.most_loops = parts.Loop(spec), 1
        self.moduli: list[tuple[int, int]] = []  # each with its number of rows

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor, labels: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        n, x, _, depth = parts.read_fields(input_ids, attention_mask, self.places)
        n, x = parts.to_number(n), parts.to_number(x)
        wanted = (x < n) & (n > 1) & (n <= MAX_MODULUS)
        if self.training and self.config.progress() <= CURRICULUM:
            wanted &= depth == depth.min()
        if self.loop.due(n):
            self.survey(n, depth, wanted)
        loops = (depth // max(1, self.stride)).clamp_min(1)

        digits, losses, counted = self.guess.repeat(len(n), 1, 1), [], []
        for modulus, count in self.take_turns():
            own = wanted & (n == modulus) & (loops <= self.most_loops)
            rows = (~own).byte().argsort(stable=True)[:count]  # any others only fill up
            with torch.autocast(x.device.type, enabled=False):
                scores = self.iterate(modulus, x[rows] * own[rows], loops[rows])
                digits[rows] = torch.where(own[rows, None, None], self.spell(scores), digits[rows])
            if labels is not None:
                answers = parts.read_answer(labels[rows], attention_mask[rows], self.places)
                targets = parts.to_number(answers).clamp(0, modulus - 1)
                losses.append(F.cross_entropy(scores, targets, reduction="none"))
                counted.append(own[rows])
        logits = parts.write_answer(digits, attention_mask, self.config)
        if labels is None:
            return logits, None
        if not losses:
            return logits, parts.row_losses(logits, labels).mean()
        return logits, parts.masked_mean(torch.cat(losses), torch.cat(counted))

    def survey(self, n: Tensor, depth: Tensor, wanted: Tensor) -> None:
        """Reads what sets the shapes: the moduli, how many rows each has, and the greatest T."""
        if self.training:
            self.stride = math.gcd(self.stride, *depth.unique().tolist())
        self.moduli = list(Counter(n[wanted].tolist()).items())
        self.most_loops = max(1, int((depth * wanted).max()) // max(1, self.stride))

    def take_turns(self) -> list[tuple[int, int]]:
        """The moduli for this pass, each with its number of rows. Evaluation takes them all."""
        if not self.training:
            return self.moduli
        now = self.moduli[:MODULI_PER_STEP]
        self.moduli = self.moduli[MODULI_PER_STEP:] + now
        return [(modulus, min(count, ROWS_PER_MODULUS)) for modulus, count in now]

    def circle(self, size: int) -> tuple[Tensor, Tensor]:
        """Both codes of every point, [size, WIDTH] each."""
        frequencies = torch.arange(1, size // 2 + 1, device=self.codes.device) / size
        bands = (frequencies * 2 * BANDS).round().long()
        amplitudes = self.amplitudes[bands].softmax(0)
        waves = F.normalize(self.codes[bands], dim=-1) * amplitudes[:, None, None]
        spectrum = torch.view_as_complex(F.pad(waves, (0, 0, 0, 0, 1, 0)).unflatten(-1, (WIDTH, 2)))
        points = torch.fft.irfft(spectrum, size, dim=0, norm="forward")  # sums the waves
        return points[:, 0], points[:, 1] * SHARPNESS * size

    def iterate(self, size: int, x: Tensor, loops: Tensor) -> Tensor:
        """[rows, N]: each answer's score."""
        read, write = self.circle(size)

        def step(state: Tensor) -> Tensor:
            return self.belief(state @ write.T) @ read

        return self.loop.repeat(step, loops - 1, read[x], loops=self.most_loops - 1) @ write.T

    def belief(self, scores: Tensor) -> Tensor:
        """Evaluation is sharper, so that doubt does not add up over many steps."""
        return (scores if self.training else 8 * scores).softmax(-1)

    def spell(self, scores: Tensor) -> Tensor:
        """The log-probability of each digit at each place."""
        tens = 10 ** torch.arange(min(self.places, 5), device=scores.device)
        digits = torch.arange(scores.shape[1], device=scores.device)[:, None] // tens % 10
        spelling = F.one_hot(F.pad(digits, (0, self.places - len(tens))), 10).flatten(1).float()
        return torch.log(self.belief(scores) @ spelling + 1e-9).view(-1, self.places, 10)


def build_optimizer(model: Harmonic, spec: OptimizerSpec) -> OptimizerBundle:
    optimizer = torch.optim.AdamW(
        model.parameters(), LEARNING_RATE, (0.9, 0.99), 1e-12, WEIGHT_DECAY, fused=True
    )
    return OptimizerBundle(optimizer, parts.Schedule(optimizer, spec, warmup=0, hold=0.6))


SUBMISSION = Submission(
    Harmonic,
    build_optimizer,
    token_training_loss=parts.own_loss,
    batch_size=4096,
    forward_takes_labels=True,
)
