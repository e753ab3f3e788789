"""One learned step, applied T times.

A small MLP maps the digits of N and of x to the digits of the next x. Only digit probabilities
pass from one step to the next, so every step faces the same problem, and what is learned at
T = 1 to 3 carries over to any depth. Training starts on the shallowest rows and admits deeper
ones as the budget is spent.

It memorises the step and composes it. It does not learn to square an x that it never met: that
is the open problem.
"""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmark import ModelSpec, OptimizerBundle, OptimizerSpec, Submission, TokenLossBatch

WIDTH = 256
LEARNING_RATE = 1e-2
WEIGHT_DECAY = 0.02
SMOOTHING = 0.05  # keeps the softmax between steps from saturating, so gradients pass through it
WARMUP = 0.02  # shares of the budget
CURRICULUM = 0.4
ROWS_PER_STEP = 256  # chosen from a larger batch by the curriculum
MAX_DIGITS = 4  # longer moduli are too much to memorise, and are left out where there are others
MAX_LOOPS = 256

N_MARK, X_MARK, T_MARK, ZERO = 2, 3, 4, 7  # tokens; digit d is ZERO + d


def field(ids: Tensor, start: Tensor, end: Tensor, places: int) -> Tensor:
    """The digits between two positions, last one first, filled up with zeros."""
    index = end - 1 - torch.arange(places, device=ids.device)
    return ((ids.gather(1, index.clamp_min(0)) - ZERO) * (index > start)).clamp(0, 9)


class DigitStep(nn.Module):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.config = spec
        self.places = (spec.max_seq_len - 4) // 2  # the most digits that N can have
        self.modulus = nn.Linear(10 * self.places, WIDTH, bias=False)
        self.state = nn.Linear(10 * self.places, WIDTH)
        self.step = nn.Sequential(
            *(nn.LayerNorm(WIDTH), nn.GELU(), nn.Linear(WIDTH, WIDTH)),
            *(nn.LayerNorm(WIDTH), nn.GELU(), nn.Linear(WIDTH, 10 * self.places)),
        )

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, Tensor]:
        n_at, x_at, t_at = (
            (input_ids == mark).byte().argmax(1, keepdim=True) for mark in (N_MARK, X_MARK, T_MARK)
        )
        end = attention_mask.sum(1, keepdim=True)
        tens = 10 ** torch.arange(3, device=input_ids.device)
        depth = (field(input_ids, t_at, end, 3) * tens).sum(1).clamp(1, MAX_LOOPS)
        rows = self.choose(depth, (x_at - n_at - 1).flatten())
        ids, n_at, x_at, t_at, end = (t[rows] for t in (input_ids, n_at, x_at, t_at, end))

        n = F.one_hot(field(ids, n_at, x_at, self.places), 10).float()
        x = F.one_hot(field(ids, x_at, t_at, self.places), 10).float()
        real = (torch.arange(self.places, device=ids.device) < x_at - n_at - 1)[..., None]
        digits = self.iterate(n * real, x, real, depth[rows])

        # The answer is read from the prompt's last positions; only digit tokens can win.
        place = (end - attention_mask[rows].cumsum(1)).clamp_max(self.places - 1)
        digits = digits.gather(1, place[..., None].expand(-1, -1, 10))
        chosen = F.pad(digits, (ZERO, self.config.vocab_size - ZERO - 10), value=-1e4)
        return chosen.new_zeros(len(depth), *chosen.shape[1:]).index_copy_(0, rows, chosen), rows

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
    logits = batch.logits[rows][..., ZERO : ZERO + 10].flatten(0, 1)
    digits = (batch.labels[rows].flatten() - ZERO).clamp_min(-1)
    return F.cross_entropy(logits, digits, ignore_index=-1, label_smoothing=SMOOTHING)


def build_optimizer(model: nn.Module, spec: OptimizerSpec) -> OptimizerBundle:
    def schedule(_: int) -> float:
        done = spec.progress()  # 0 to 1, whether the budget is in seconds or in steps
        return min(1, 0.01 + done / WARMUP) * (1 + math.cos(math.pi * done)) / 2

    optimizer = torch.optim.AdamW(
        model.parameters(), LEARNING_RATE, betas=(0.9, 0.98), weight_decay=WEIGHT_DECAY, fused=True
    )
    return OptimizerBundle(optimizer, torch.optim.lr_scheduler.LambdaLR(optimizer, schedule))


SUBMISSION = Submission(DigitStep, build_optimizer, token_training_loss=loss, batch_size=1280)
