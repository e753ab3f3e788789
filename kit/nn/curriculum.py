"""Trains on the shallowest rows first, and admits deeper ones as the budget is spent."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from benchmark import ModelSpec


class Lesson(NamedTuple):
    rows: Tensor  # indices into the batch
    weights: Tensor  # for their losses. They sum to 1, and are 0 for rows that only fill up
    loops: int  # the most steps that an admitted row needs


class Curriculum(nn.Module):
    """Picks `rows` from a larger batch. All depths are admitted after `share` of the budget.

    Evaluation gets every row.
    """

    def __init__(self, spec: ModelSpec, *, rows: int, share: float) -> None:
        super().__init__()
        self.spec, self.rows, self.share = spec, rows, share
        self.low, self.high = math.inf, 0

    def forward(self, steps: Tensor) -> Lesson:
        if not self.training:
            rows = torch.arange(len(steps), device=steps.device)
            return Lesson(rows, torch.ones_like(rows) / len(rows), int(steps.max()))
        self.low, self.high = min(self.low, int(steps.min())), max(self.high, int(steps.max()))
        opened = min(1, self.spec.progress() / self.share) if self.share else 1
        loops = int(self.low + (self.high - self.low) * opened)
        rows = (steps > loops).byte().argsort(stable=True)[: self.rows]
        admitted = steps[rows] <= loops
        return Lesson(rows, admitted / admitted.sum().clamp_min(1), loops)


def put_back(chosen: Tensor, rows: Tensor, batch_size: int) -> Tensor:
    """The logits of some rows, in a batch that is otherwise zeros."""
    return chosen.new_zeros(batch_size, *chosen.shape[1:]).index_copy(0, rows, chosen)
