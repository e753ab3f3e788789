"""Measures where a training step's time goes, for `kit debug --profile`.

Measuring slows a step, so each view is taken on steps of its own: the phases, the user's lines,
torch's operators, and the waits. All are eager steps of the real trainer, on a model built afresh.
"""

import os
import sys
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import median
from time import perf_counter
from types import FrameType
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from benchmark import Budgeted, OptimizerSpec, Submission
from kit.protocol import StepProfile
from kit.rows import Rows
from kit.runner import submission
from kit.runner.batches import Batch, Batches
from kit.runner.budget import Budget
from kit.runner.local import LocalSession
from kit.runner.machine import is_cuda, on_each_wait
from kit.runner.metrics import Metrics
from kit.runner.train import Trainer

WARM_UP_STEPS, TIMED_STEPS, WATCHED_STEPS = 3, 9, 3
SHOWN = 8
PHASES = "batch", "forward and loss", "backward", "clipping", "optimizer"
Line = tuple[str, int]

# These read a result, or its shape, back from the device.
_READING = {
    *("item", "tolist", "numpy", "cpu", "equal", "allclose", "is_nonzero", "__array__"),
    *("__bool__", "__int__", "__float__", "__index__", "__contains__", "__repr__", "__format__"),
    *("nonzero", "argwhere", "masked_select", "bincount", "unique", "unique_consecutive"),
}


def profile(session: LocalSession, rows: Rows) -> StepProfile:
    entry, model = session.build(session.setup)
    device, budget = session.device, Budget(session.order)
    budget.held = 0.5  # a curriculum's steps are then of middling cost
    Budgeted.gauge, metrics = budget.progress, Metrics(device, lambda _: None)
    spec = OptimizerSpec(session.order.seconds, device.type)
    trainer = _Timed(
        submission=entry,
        model=model.train(),
        bundle=submission.build_optimizer(entry, model, spec),
        device=device,
        budget=budget,
        vocab_size=session.setup.vocab_size,
        send=lambda _: None,
    )
    Budgeted.sink = metrics.log
    size, flat = trainer.batch_size(len(rows)), submission.wants_flat(entry)
    stream = Batches(rows, device).stream(size, session.setup.seed, flat=flat)

    def steps(count: int) -> None:
        for _ in range(count):
            trainer.reuse(1, trainer.step(next(stream)))

    def now() -> float:
        if device.type != "cpu":
            (torch.cuda if is_cuda(device) else torch.mps).synchronize()
        return perf_counter()

    users = _UsersCode(entry, model)
    steps(WARM_UP_STEPS)
    timed = [trainer.phases(lambda: steps(1), now) for _ in range(TIMED_STEPS)]
    traced = []
    for _ in range(WATCHED_STEPS):
        with _timing_lines(users, now) as seconds:
            steps(1)
        traced.append(seconds)
    lines = {line: median(step[line] for step in traced) for line in traced[0]}
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or it announces its start and stop
    with torch.profiler.profile(acc_events=True) as profiler:
        steps(WATCHED_STEPS)
    own_time = "self_device_time_total" if device.type == "cuda" else "self_cpu_time_total"
    events = (event for event in profiler.key_averages() if event.key.startswith("aten::"))
    operators = Counter({event.key: getattr(event, own_time) / 1e6 for event in events})
    with (_waits_seen if is_cuda(device) else _waits_foreseen)(users) as waits:
        steps(WATCHED_STEPS)

    return StepProfile(
        phases={name: median(step[name] for step in timed) for name in timed[0]},
        lines=[(*line, seconds) for line, seconds in Counter(lines).most_common(SHOWN)],
        operators={name: total / WATCHED_STEPS for name, total in operators.most_common(SHOWN)},
        waits=[(*line, count / WATCHED_STEPS) for line, count in waits.most_common()],
        waits_measured=is_cuda(device),
    )


class _Timed(Trainer):
    _clock: Callable[[], float] | None = None

    def phases(self, step: Callable[[], None], now: Callable[[], float]) -> dict[str, float]:
        """Takes one step, and returns the seconds of each of its phases."""
        self._clock, self._seconds, self._since = now, dict.fromkeys(PHASES, 0.0), now()
        step()
        self._ended("optimizer")
        self._clock = None
        return self._seconds

    def _ended(self, phase: str) -> None:
        if self._clock:
            self._seconds[phase] += (now := self._clock()) - self._since
            self._since = now

    def step(self, batch: Batch) -> Tensor:
        self._ended("batch")
        return super().step(batch)

    def _loss(self, batch: Batch) -> Tensor:
        self._ended("optimizer")  # its `zero_grad`
        loss = super()._loss(batch)
        self._ended("forward and loss")
        return loss

    def _clip(self) -> None:
        self._ended("backward")
        super()._clip()
        self._ended("clipping")


class _UsersCode:
    """The modules that define the submission's functions and layers, apart from libraries."""

    def __init__(self, entry: Submission, model: nn.Module) -> None:
        parts = [*vars(entry).values(), *map(type, model.modules())]
        names = {submission.MODULE_NAME, *(getattr(part, "__module__", "") for part in parts)}
        self.modules = {name for name in names if name.partition(".")[0] not in ("torch", "kit")}

    def has(self, frame: FrameType) -> bool:
        return frame.f_globals.get("__name__") in self.modules

    def line(self, frame: FrameType | None) -> Line | None:
        """Returns the innermost of the user's lines within the step."""
        for each, line in traceback.walk_stack(frame):
            if each.f_code is profile.__code__:
                break
            if self.has(each):
                return each.f_code.co_filename, line
        return None


@contextmanager
def _timing_lines(users: _UsersCode, now: Callable[[], float]) -> Iterator["Counter[Line]"]:
    """Times each of the user's lines, including the libraries that it calls."""
    seconds: Any = Counter()
    current, since, outer = None, now(), sys.gettrace()

    def trace(frame: FrameType, event: str, _: object) -> Any:
        nonlocal current, since
        if not users.has(frame):
            return None
        if current:
            seconds[current] += now() - since
        current, since = users.line(frame.f_back if event == "return" else frame), now()
        return trace

    sys.settrace(trace)
    try:
        yield seconds
    finally:
        sys.settrace(outer)


@contextmanager
def _waits_seen(users: _UsersCode) -> Iterator["Counter[Line]"]:
    """Counts the waits for the GPU at each of the user's lines."""
    waits = Counter[Line]()
    with on_each_wait(lambda: waits.update(filter(None, [users.line(sys._getframe())]))):
        yield waits


@contextmanager
def _waits_foreseen(users: _UsersCode) -> Iterator["Counter[Line]"]:
    """Counts the calls that would wait for a GPU, judging by their names and arguments."""
    waits = Counter[Line]()

    class Watch(TorchFunctionMode):
        def __torch_function__(
            self, func: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            caller = sys._getframe(1)
            # These read values only where that is free: on the CPU.
            exempt = caller.f_globals.get("__name__", "").startswith(("torch.optim", "kit."))
            if not exempt and _would_wait(getattr(func, "__name__", ""), args, kwargs or {}):
                waits.update(filter(None, [users.line(caller)]))
            return func(*args, **kwargs or {})

    with Watch():
        yield waits


def _would_wait(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    match name:
        case "__getitem__" | "__setitem__":
            index = args[1] if isinstance(args[1], tuple) else (args[1],)
            filling = name == "__setitem__" and not isinstance(args[2], Tensor)
            masked = any(isinstance(i, Tensor) and i.dtype == torch.bool for i in index)
            return (masked and not filling) or any(isinstance(i, list) for i in index)
        case "tensor" | "as_tensor":
            return kwargs.get("device") is not None and not isinstance(args[0], Tensor)
        case "new_tensor":
            return not isinstance(args[1], Tensor)
        case "where":
            return len(args) + len(kwargs) == 1
        case "repeat_interleave":
            counts = args[1] if args[1:] else kwargs.get("repeats", args[0])
            return isinstance(counts, Tensor) and kwargs.get("output_size") is None
    return name in _READING
