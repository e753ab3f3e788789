"""Trains on the shallowest rows first, and admits deeper ones as the budget is spent."""

from typing import NamedTuple

import torch
from torch import Tensor

from benchmark import ModelSpec
from kit.nn.loops import Loop


class Lesson(NamedTuple):
    rows: Tensor  # indices into the batch
    weights: Tensor  # for their losses. They sum to 1, and are 0 for filler rows
    loops: int  # the most steps that an admitted row needs


class Curriculum(Loop):
    """Picks `rows` from a larger batch. All depths are admitted after `share` of the budget.

    Its shapes are fixed, so it can be replayed as a CUDA graph. Evaluation gets every row.
    """

    def __init__(self, spec: ModelSpec, *, rows: int, share: float) -> None:
        super().__init__(spec)
        self.rows, self.share = rows, share

    def forward(self, steps: Tensor, wanted: Tensor | bool = True) -> Lesson:
        """Picks this step's rows. `wanted` is false for rows to leave out at any depth."""
        most = self.most(steps)
        if not self.training:
            rows = torch.arange(len(steps), device=steps.device)
            return Lesson(rows, torch.ones_like(rows) / len(rows), most)
        opened = min(1, self.spec.progress() / self.share) if self.share else 1
        loops = int(self.low + (most - self.low) * opened)
        admitted = (steps <= loops) & wanted
        rows = (~admitted).byte().argsort(stable=True)[: self.rows]
        return Lesson(rows, admitted[rows] / admitted[rows].sum().clamp_min(1), loops)


def put_back(chosen: Tensor, rows: Tensor, batch_size: int) -> Tensor:
    """Returns a batch of zeros with `chosen` at the indices `rows`."""
    return chosen.new_zeros(batch_size, *chosen.shape[1:]).index_copy_(0, rows, chosen)
