"""Tracks the trainer's budget, and decides when to stop and when to read the loss.

Only the judge's clock is binding. This one stops an honest run before the judge's deadline.

A GPU runs behind the host, so only a step that reads the loss knows the true time. Such reports are
spaced by a count of steps, which comes from the measured time of a step. There are about four a
second, and more near the end. They also limit how far the host can run ahead.

Some steps have a one-off cost: a compilation, a CUDA graph, or cuDNN's plan for a new shape. The
time of a step is measured on the others.

A run with an exact number of steps also reads the loss at fixed steps. Only those readings become
points of its curves, so that the curves of any two such runs line up.
"""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from torch._dynamo.utils import counters

from kit.protocol import Start

REPORT_SECONDS = 0.25
POINTS = 100  # at most, in a run of exact steps
DRY_RUN_SECONDS = 0.4  # of steps after warming up; less if they are slow


class Budget:
    def __init__(self, start: Start) -> None:
        self.began = self._reported_at = monotonic()
        self.seconds = float("inf") if start.exact_steps else start.brief or start.seconds
        self._brief = bool(start.brief and not start.exact_steps)
        self.max_steps = start.exact_steps or start.max_steps or float("inf")
        self.steps = self._reported_step = 0
        self._stride = 1
        self.step_seconds = 0.0
        self.warming_up = False  # set by a step with a one-off cost; cleared by a report
        self.held: float | None = None  # while set, `progress` returns this
        self._paced = False
        self._graphs = graphs_compiled()
        self._dry_run, self._dry_run_ends_at = start.dry_run, float("inf")
        self._spacing = 0 if start.dry_run else math.ceil((start.exact_steps or 0) / POINTS)
        self._validations, self._validated = start.validations, 0
        self.paused_seconds = 0.0

    @property
    def unreported(self) -> int:
        return self.steps - self._reported_step

    def progress(self) -> float:
        if self.held is not None:
            return self.held
        by_clock = (monotonic() - self.began) / self.seconds
        return min(1.0, max(by_clock, self.steps / self.max_steps))

    def seconds_left(self) -> float:
        return self.seconds - (monotonic() - self.began)

    def begin_steps(self) -> None:
        self._reported_at = monotonic()
        self.began = self._reported_at if self._brief else self.began

    def allows_step(self) -> bool:
        if self._dry_run and self._reported_at > self._dry_run_ends_at:
            return False
        if self._brief and not self._paced:
            return self.steps < self.max_steps
        return self.steps < self.max_steps and self.seconds_left() > self.step_seconds

    def report_due(self) -> bool:
        late = monotonic() - self._reported_at > 2 * REPORT_SECONDS
        return late or self.unreported >= self._stride or (self._spacing > 0 and self.at_point())

    def at_point(self) -> bool:
        """Returns whether a report made now would be a point of the curves."""
        return not self._spacing or self.steps % self._spacing == 0 or self.steps == self.max_steps

    def validation_due(self) -> int:
        """Returns the number of a validation that has just become due, or else 0."""
        if self._validated + 1 >= self._validations or not self.allows_step():
            return 0
        number = min(int(self.progress() * self._validations + 1e-9), self._validations - 1)
        if number <= self._validated:
            return 0
        self._validated = number
        return number

    @contextmanager
    def paused(self) -> Iterator[None]:
        began = monotonic()
        yield
        self.paused_seconds += (seconds := monotonic() - began)
        self.began += seconds
        self._reported_at += seconds

    def stop_clocks_in_pauses(self) -> None:
        """Hides the pauses from a file whose schedule reads the `time` module."""

        def without_pauses(clock: Callable[[], float], unit: float) -> Callable[..., float]:
            # It ignores `self`, which it is given if a class keeps it as an attribute.
            return lambda *_: clock() - type(unit)(self.paused_seconds * unit)

        for name in ("time", "monotonic", "perf_counter"):
            setattr(time, name, without_pauses(getattr(time, name), 1.0))
            setattr(time, f"{name}_ns", without_pauses(getattr(time, f"{name}_ns"), 10**9))

    def reported(self) -> None:
        """Measures the pace since the last report. Call it once the device has caught up."""
        now, steps, graphs = monotonic(), self.unreported, graphs_compiled()
        # Until there is a better figure, a warming-up step is all that guards the deadline.
        if graphs == self._graphs and not (self.warming_up and self._paced):
            self.step_seconds = max((now - self._reported_at) / steps, 1e-9)
            if not self.warming_up:
                self._paced = True
                self._dry_run_ends_at = min(
                    self._dry_run_ends_at, now + DRY_RUN_SECONDS - self.step_seconds / 4
                )
                interval = min(REPORT_SECONDS, self.seconds_left() / 2)
                self._stride = max(1, min(4 * steps, int(interval / self.step_seconds)))
        if self._brief and not self._paced:  # its clock starts once it has warmed up
            self.began = now
        self._reported_at, self._reported_step, self._graphs = now, self.steps, graphs
        self.warming_up = False


def graphs_compiled() -> int:
    return int(counters["stats"]["unique_graphs"])
