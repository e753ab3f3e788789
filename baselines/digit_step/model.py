"""One learned step, applied T times.

A small MLP maps the digits of N and of x to the digits of the next x. Only digit probabilities
pass from one step to the next, so every step faces the same problem, and what is learned at
T = 1 to 3 carries over to any depth. Training starts on the shallowest rows and admits deeper
ones as the budget is spent.

It memorises the step and composes it, and does not learn to square an x that it never met. It cares
nothing for what the digits mean, so Hard's disguise costs it nothing.
"""

from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmark import ModelSpec, Submission, TokenLossBatch
from kit import nn as parts

WIDTH = 256
LEARNING_RATE = 1e-2
WEIGHT_DECAY = 0.02
SMOOTHING = 0.05  # keeps the softmax between steps from saturating, so gradients pass through it
CURRICULUM = 0.4  # the share of the budget after which the deepest rows are admitted
ROWS_PER_STEP = 256  # chosen from a larger batch by the curriculum
MAX_DIGITS = 4  # longer moduli are too much to memorise, and are left out where there are others


class DigitStep(nn.Module):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.config = spec
        self.places = parts.places_of(spec)
        self.modulus = nn.Linear(10 * self.places, WIDTH, bias=False)
        self.state = nn.Linear(10 * self.places, WIDTH)
        self.step = nn.Sequential(
            *(nn.LayerNorm(WIDTH), nn.GELU(), nn.Linear(WIDTH, WIDTH)),
            *(nn.LayerNorm(WIDTH), nn.GELU(), nn.Linear(WIDTH, 10 * self.places)),
        )

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, Tensor]:
        n, x, length, depth = parts.read_fields(input_ids, attention_mask, self.places)
        rows = self.choose(depth, length)
        n, x = (F.one_hot(digits[rows], 10).float() for digits in (n, x))
        real = (torch.arange(self.places, device=n.device) < length[rows, None])[..., None]
        digits = self.iterate(n * real, x, real, depth[rows])
        chosen = parts.write_answer(digits, attention_mask[rows], self.config)
        return parts.put_back(chosen, rows, len(depth)), rows

    def choose(self, depth: Tensor, digits: Tensor) -> Tensor:
        """The rows to answer, deepest first: all of them, except in training."""
        rows = torch.arange(len(depth), device=depth.device)
        if self.training:
            rows = rows[digits <= digits.min().clamp_min(MAX_DIGITS)]
            low, high = depth[rows].aminmax()
            limit = low + (high - low) * self.config.progress() / CURRICULUM
            rows = rows[depth[rows] <= limit][:ROWS_PER_STEP]
        return rows[depth[rows].argsort(descending=True, stable=True)]

    def iterate(self, n: Tensor, x: Tensor, real: Tensor, depth: Tensor) -> Tensor:
        """Each loop runs on a prefix of the rows: those that still need it."""
        running = (len(depth) - depth.bincount().cumsum(0)).tolist()
        context, finished = self.modulus(n.flatten(1)), []
        for now, later in pairwise(running):
            logits = self.step(context[:now] + self.state((x[:now] * real[:now]).flatten(1)))
            logits = logits.float().unflatten(1, (self.places, 10))
            finished.append(logits[later:])
            x = logits.softmax(-1) if self.training else F.one_hot(logits.argmax(-1), 10).float()
        return torch.cat(finished[::-1])


def loss(batch: TokenLossBatch) -> Tensor:
    rows = batch.auxiliary
    logits = batch.logits[rows][..., parts.ZERO : parts.ZERO + 10].flatten(0, 1)
    digits = (batch.labels[rows].flatten() - parts.ZERO).clamp_min(-1)
    return F.cross_entropy(logits, digits, ignore_index=-1, label_smoothing=SMOOTHING)


build_optimizer = partial(parts.adamw, lr=LEARNING_RATE, weight_decay=WEIGHT_DECAY)

SUBMISSION = Submission(DigitStep, build_optimizer, token_training_loss=loss, batch_size=1280)
