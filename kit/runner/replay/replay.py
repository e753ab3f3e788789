"""Replays a training pass as a CUDA graph: one launch in place of hundreds.

Only the pass is recorded: forward, loss, backward and clipping. The optimizer, the scheduler and
the callbacks stay ordinary Python, so any of them works, and they run while the GPU is busy.

A replay runs none of the pass's Python, so it could silently train something else. To prevent that:

- Each recording starts with an eager pass, which shows what a replay would leave out.
- That pass is then undone, recorded and replayed, and the two results must agree.
- Before each replay, everything that the graph holds fixed must be as it was recorded.
- The pass is recorded afresh as the budget is spent, so that schedules and curricula advance.

When a check fails, training goes on eagerly, with a note that says why.
"""

from collections.abc import Callable, Sequence
from time import monotonic

import torch
from torch import Tensor, nn

from benchmark import Optimizer
from kit.runner.batches import Batch
from kit.runner.budget import Budget
from kit.runner.machine import is_cuda
from kit.runner.replay.effects import Effects, overwrite
from kit.runner.replay.state import Fixed, reachable

WARM_UP_PASSES = 3  # for libraries to allocate and compile, which cannot be recorded
ATTEMPTS = 4  # a pass may wait for the GPU now and then, if it does not do so each time
LEAST_SHARE, MOST_SHARE = 0.02, 0.1  # of the budget, for which one recording serves
MOST_OVERHEAD = 0.02  # within those bounds, recording takes no more than this share of the time
PASSES_PER_RECORDING = 100  # at least, since a recording costs a few eager passes
TOLERANCE = 0.02  # relative. GPU kernels add in any order, and bfloat16 has three digits

Pass = Callable[[Batch], Tensor]
Tensors = Sequence[Tensor | None]


class Replay:
    """A replacement for `run`, a pass that returns the loss and sets the gradients."""

    def __init__(
        self,
        run: Pass,
        model: nn.Module,
        budget: Budget,
        note: Callable[[str], None],
        sums: Sequence[Tensor] = (),
    ) -> None:
        """`sums` are the runner's own tensors that a pass adds to."""
        self.sums = sums
        self.run, self.model, self.budget, self.note = run, model, budget, note
        self.parameters = list(model.parameters())
        self.recording: Recording | None = None
        self.stopped = False
        self.warm_ups, self.attempts, self.interruptions = WARM_UP_PASSES, ATTEMPTS, 0
        self.recorded_at = self.recording_seconds = 0.0
        # The default stream cannot be recorded, and autograd remembers each parameter's stream.
        torch.cuda.synchronize()
        torch.cuda.set_stream(torch.cuda.Stream())

    def __call__(self, batch: Batch) -> Tensor:
        if not self.stopped and any(parameter.grad is not None for parameter in self.parameters):
            self.stop("the optimizer's zero_grad does not set the gradients to None")
        if self.recording and not self._is_current(self.recording):
            self.recording = None  # there may not be room for its activations and an eager pass's
        if self.recording:
            return self.recording.replay(batch)
        if self.stopped:
            return self.run(batch)
        self.budget.warming_up |= not self.recording_seconds
        if self.warm_ups:
            self.warm_ups -= 1
            return self.run(batch)
        if self.attempts == ATTEMPTS:
            self.recorded_at = self.budget.progress()
        self.budget.held = self.recorded_at  # so that the passes being compared read one value
        try:
            return self._record(batch)
        finally:
            self.budget.held = None

    def stop(self, reason: str) -> None:
        self.stopped, self.recording = True, None
        step = self.budget.steps + 1
        self.note(f"cuda_graph is off from step {step:,}, so training is slower: {reason}.")

    def _is_current(self, recording: "Recording") -> bool:
        paid_off = recording.replays >= PASSES_PER_RECORDING
        if change := recording.fixed.change():  # made by the optimizer or a callback
            self.interruptions = 0 if paid_off else self.interruptions + 1
            if self.interruptions == ATTEMPTS:
                self.stop(
                    f"{change} between passes. Keep it in a tensor on the GPU, updated in place"
                )
            return False
        if not paid_off or self.budget.seconds_left() < self.recording_seconds:
            return True
        affordable = self.recording_seconds / MOST_OVERHEAD / self.budget.seconds
        share = min(max(LEAST_SHARE, affordable), MOST_SHARE)
        return self.budget.progress() < self.recorded_at + share

    def _record(self, batch: Batch) -> Tensor:
        """Runs one eager pass, whose results are used, and records a graph if that is safe."""
        began, effects = monotonic(), Effects(self.model)
        with effects.watching():
            loss = self.run(_copy(batch)).clone()
        if effects.obstacle:
            self.attempts -= 1
            if not self.attempts:
                self.stop(effects.obstacle)
            return loss
        self.attempts, gradients = ATTEMPTS, [parameter.grad for parameter in self.parameters]
        expected: list[Tensors] = [[loss], gradients, *([t] for t in effects.after.values())]
        sums = [tensor.clone() for tensor in self.sums]  # the trial replay must not count
        try:
            effects.undo()
            recording = Recording(self.run, self.model, batch)
            found: list[Tensors] = [[recording.replay(batch)], recording.gradients]
            found += [[tensor] for tensor in effects.current().values()]
            if all(map(_agree, expected, found)):
                self.recording = recording
            else:
                self.stop("a replayed pass gave different results from an eager one")
        except Exception as error:  # the same pass has just run eagerly, so it is not at fault
            _recover()
            reason = str(error.__context__ or error).partition("\n")[0][:200]
            self.stop(f"the pass cannot be recorded ({reason})")
        effects.redo()
        for tensor, before in zip(self.sums, sums, strict=True):
            tensor.copy_(before)
        _set_gradients(self.parameters, gradients)
        self.recording_seconds = monotonic() - began
        return loss


class Recording:
    """One CUDA graph, with the tensors that it reads and writes."""

    def __init__(self, run: Pass, model: nn.Module, batch: Batch) -> None:
        self.parameters, self.batch, self.replays = list(model.parameters()), _copy(batch), 0
        self.graph, self.inputs = torch.cuda.CUDAGraph(), reachable(model).tensors
        _GRAPHS_IN_CAPTURE.append(self.graph)
        model.zero_grad()
        with torch.cuda.graph(self.graph, stream=torch.cuda.current_stream()):
            self.loss = run(self.batch)
        _GRAPHS_IN_CAPTURE.pop()
        self.fixed = Fixed(model)
        # After `self.h = f(self.h)` the model holds the new tensor, and the graph reads the old.
        self.replaced = [
            (old, new)
            for key, old in self.inputs.items()
            if is_cuda(old.device)
            and (new := self.fixed.state.tensors[key]).data_ptr() != old.data_ptr()
        ]
        self.gradients = [parameter.grad for parameter in self.parameters]
        self.trained = [parameter for parameter in self.parameters if parameter.grad is not None]
        self.outputs = [gradient for gradient in self.gradients if gradient is not None]

    def replay(self, batch: Batch) -> Tensor:
        for old, new in [(old, new.clone()) for old, new in self.replaced if self.replays]:
            overwrite(old, new)
        for static, given in zip(self.batch, batch, strict=True):
            static.copy_(given)
        self.graph.replay()
        self.replays += 1
        if self.outputs:  # copies, since an optimizer may keep one gradient until the next comes
            _set_gradients(self.trained, torch._foreach_mul(self.outputs, 1))
        return self.loss


# torch's allocator keeps a pointer to a graph whose capture failed, so such a graph is never freed.
_GRAPHS_IN_CAPTURE: list[object] = []


def _recover() -> None:
    """Captures a trivial graph, since a failed capture leaves torch's generator unusable."""
    with torch.cuda.graph(torch.cuda.CUDAGraph(), stream=torch.cuda.current_stream()):
        torch.ones(1, device=torch.cuda.current_stream().device)


def _copy(batch: Batch) -> Batch:
    return Batch(*(tensor.clone() for tensor in batch))


def _set_gradients(parameters: list[nn.Parameter], gradients: Tensors) -> None:
    for parameter, gradient in zip(parameters, gradients, strict=True):
        parameter.grad = gradient


def _agree(expected: Tensors, found: Tensors) -> bool:
    """Returns whether two lists of tensors are close, comparing each list as one long vector."""
    if [t is None for t in expected] != [t is None for t in found]:
        return False
    pairs = [
        (a, b) for a, b in zip(expected, found, strict=True) if a is not None and b is not None
    ]
    error = nn.utils.get_total_norm([(a * 1.0 - b * 1.0).masked_fill(a == b, 0) for a, b in pairs])
    size = nn.utils.get_total_norm([(a * 1.0).nan_to_num(0, 0, 0) for a, _ in pairs])
    return bool(error <= TOLERANCE * size)


def fuse(optimizer: Optimizer) -> None:
    """Has torch's Adam take each step in one kernel, unless the submission chose otherwise.

    Its usual two dozen launches would take longer than a small model's whole replayed pass.
    """
    if type(optimizer) not in (torch.optim.Adam, torch.optim.AdamW):
        return
    for group in optimizer.param_groups if not optimizer.state_dict()["state"] else ():
        chosen = group["foreach"] is not None or group["fused"] is not None
        if not chosen and all(p.is_floating_point() for p in group["params"]):
            group["fused"] = True
