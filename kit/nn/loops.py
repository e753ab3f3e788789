"""Looping T times without waiting for the GPU.

`int(depth.max())` makes Python wait for the GPU, and a pass that waits cannot be replayed as a CUDA
graph. So training reads such numbers only now and then, and works with fixed shapes in between.
On a CPU and in evaluation, where reading costs nothing that matters, it is done every time.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from benchmark import ModelSpec

SHARE_PER_READING = 0.01  # of the budget


class Loop(nn.Module):
    """Applies a step T times to each row, and remembers the range of T that training has met."""

    # The progress at the last reading. Each method has its own, so neither delays the other.
    due_at = most_at = -math.inf

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.spec = spec
        self.low, self.high = math.inf, 0

    def due(self, tensor: Tensor) -> bool:
        """Returns whether to read from the tensor's device now.

        In training on a GPU, that is at first and then after each 1% of the budget.
        """
        return self._due(tensor, "due_at")

    def _due(self, tensor: Tensor, last: str) -> bool:
        if tensor.is_cpu or not self.training:
            return True
        if abs(self.spec.progress() - getattr(self, last)) < SHARE_PER_READING:
            return False
        setattr(self, last, self.spec.progress())
        return True

    def most(self, depth: Tensor) -> int:
        """Returns the greatest T that training has met, or in evaluation that of this batch."""
        if not self.training:
            return int(depth.max())
        if self._due(depth, "most_at"):
            self.low, self.high = min(self.low, int(depth.min())), max(self.high, int(depth.max()))
        return self.high

    def repeat(
        self,
        step: Callable[..., Tensor],
        times: Tensor,
        state: Tensor,
        *context: Tensor,
        loops: int | None = None,
    ) -> Tensor:
        """Applies `state = step(state, *context)` to row i `times[i]` times, `loops` at most.

        Rows come first in every tensor, and `step` must treat each row by itself. In training on a
        GPU every row goes through every loop, and those that are done keep their state. Elsewhere
        they drop out, which is less work.
        """
        loops = self.most(times) if loops is None else loops
        if self.training and not times.is_cpu:
            for done in range(loops):
                running = (times > done).view(-1, *[1] * (state.ndim - 1))
                state = torch.where(running, step(state, *context), state)
            return state
        times = times.clamp(0, loops)
        order = times.argsort(descending=True, stable=True)
        state, *fixed = (tensor.index_select(0, order) for tensor in (state, *context))
        finished = []
        for count in (len(times) - times.bincount().cumsum(0))[:-1].tolist():
            finished.append(state[count:])
            state = step(state[:count], *(tensor[:count] for tensor in fixed))
        return torch.cat([state, *finished[::-1]]).index_select(0, order.argsort())
