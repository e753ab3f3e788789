"""Replays a training pass as a CUDA graph: one launch in place of hundreds.

Only the pass is recorded: forward, loss, backward and clipping. The optimizer, the scheduler and
the callbacks stay ordinary Python, so any of them works, and they run while the GPU is busy.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from benchmark import ContractError
from kit.runner.batches import Batch
from kit.runner.budget import Budget

FIRST_EAGER_PASSES = 3  # for libraries to allocate and compile, which cannot be recorded
RECORDINGS = 50  # over the budget, of a pass that reads the progress


class Replay:
    """Stands in for `run`, which must leave fresh gradients on the parameters."""

    def __init__(
        self, run: Callable[[Batch], Tensor], parameters: list[nn.Parameter], budget: Budget
    ) -> None:
        self.run, self.parameters, self.budget = run, parameters, budget
        self.graph: torch.cuda.CUDAGraph | None = None
        self.eager_passes = FIRST_EAGER_PASSES
        self.expires = float("inf")
        # The default stream cannot be recorded, and autograd remembers each parameter's stream.
        torch.cuda.synchronize()
        torch.cuda.set_stream(torch.cuda.Stream())

    def __call__(self, batch: Batch) -> Tensor:
        if self.graph and self.budget.progress() >= self.expires:
            self.graph, self.eager_passes = None, 1
        if self.eager_passes:
            self.eager_passes -= 1
            return self.run(batch)
        graph = self.graph or self._record(batch)
        for fixed, given in zip(self.batch, batch, strict=True):
            fixed.copy_(given)
        graph.replay()
        for parameter, gradient in zip(self.parameters, self.gradients, strict=True):
            parameter.grad = gradient  # an optimizer may have dropped it
        return self.loss

    def _record(self, batch: Batch) -> torch.cuda.CUDAGraph:
        self.batch = Batch(*(tensor.clone() for tensor in batch))
        self.graph, readings = torch.cuda.CUDAGraph(), self.budget.readings
        with torch.cuda.graph(self.graph, stream=torch.cuda.current_stream()), _never_waiting():
            self.loss = self.run(self.batch)
        self.gradients = [parameter.grad for parameter in self.parameters]
        follows = self.budget.readings > readings
        self.expires = self.budget.progress() + 1 / RECORDINGS if follows else float("inf")
        return self.graph


@contextmanager
def _never_waiting() -> Iterator[None]:
    """CUDA's own complaint would come later, from no line of the submission."""
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    except RuntimeError as error:
        if "synchronizing" not in str(error):
            raise
        message = (
            "this waits for the GPU, as .item(), a boolean index or a new tensor from a list do, "
            "so it cannot be replayed. Rewrite it, or leave out cuda_graph"
        )
        raise ContractError(message).with_traceback(error.__traceback__) from None
    finally:
        torch.cuda.set_sync_debug_mode("default")
