"""One learned step, applied T times.

A small MLP maps the digits of N and of x to the digits of the next x. Only digit probabilities
pass from one step to the next, so every step faces the same problem, and what is learned at
T = 1 to 3 carries over to any depth. Training starts on the shallowest rows and admits deeper
ones as the budget is spent.

It memorises the step and composes it, and does not learn to square an x that it never met. It cares
nothing for what the digits mean, so Hard's disguise costs it nothing.
"""

from functools import partial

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
SURE = 1e4  # the logit of a digit that the prompt gives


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
        self.curriculum = parts.Curriculum(spec, rows=ROWS_PER_STEP, share=CURRICULUM)

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, object]:
        n, x, length, depth = parts.read_fields(input_ids, attention_mask, self.places)
        rows, weights, loops = self.curriculum(depth, length <= length.min().clamp_min(MAX_DIGITS))
        n, x = (F.one_hot(digits[rows], 10).float() for digits in (n, x))
        real = (torch.arange(self.places, device=n.device) < length[rows, None])[..., None]
        context, admitted = self.modulus((n * real).flatten(1)), weights > 0
        times = depth[rows] * admitted
        digits = self.curriculum.repeat(self.advance, times, SURE * x, context, real, loops=loops)
        chosen = parts.write_answer(digits, attention_mask[rows], self.config)
        return parts.put_back(chosen, rows, len(depth)), (rows, admitted)

    def advance(self, logits: Tensor, context: Tensor, real: Tensor) -> Tensor:
        """Takes the logits of the digits of x, and returns those of the next x."""
        x = logits.softmax(-1) if self.training else F.one_hot(logits.argmax(-1), 10).float()
        following: Tensor = self.step(context + self.state((x * real).flatten(1)))
        return following.float().view_as(logits)


def loss(batch: TokenLossBatch) -> Tensor:
    rows, admitted = batch.auxiliary
    logits = batch.logits[rows][..., parts.ZERO : parts.ZERO + 10].flatten(0, 1)
    digits = (batch.labels[rows] * admitted[:, None] - parts.ZERO).clamp_min(-1).flatten()
    return F.cross_entropy(logits, digits, ignore_index=-1, label_smoothing=SMOOTHING)


build_optimizer = partial(parts.adamw, lr=LEARNING_RATE, weight_decay=WEIGHT_DECAY)

SUBMISSION = Submission(
    DigitStep, build_optimizer, token_training_loss=loss, batch_size=1280, cuda_graph=True
)
