"""A run's phase, loss curve and latest output, gathered from its events."""

from time import monotonic

from pydantic import BaseModel

from kit import protocol
from kit.judge.result import output_tail
from kit.judge.sandbox import Event

MAX_POINTS = 400


class Progress(BaseModel):
    """The sandbox's own report, and so as secret as its tier's results."""

    phase: str = "start"
    done: float = 0.0
    curve: list[tuple[int, float, float]] = []  # step, seconds, loss
    output: str = ""  # the end of what the submission has printed


class Recorder:
    def __init__(self) -> None:
        self.progress = Progress()
        self.began = monotonic()
        self.gap = 0.0  # the least time between two points that are kept
        self.entered: dict[str, float] = {}  # when each phase first began

    def on_event(self, event: Event) -> None:
        progress, curve = self.progress, self.progress.curve
        if isinstance(event, str):
            progress.output = output_tail(progress.output, event)
        elif isinstance(event, protocol.Position):
            if progress.phase == "start":
                self.began = monotonic()
            progress.phase = event.phase
            self.entered.setdefault(event.phase, monotonic() - self.began)
        elif isinstance(event, protocol.Progress):
            if len(curve) > 1 and curve[-1][1] - curve[-2][1] < self.gap:
                curve = curve[:-1]  # the latest point is always shown
            curve = [*curve, (event.step, round(monotonic() - self.began, 3), event.loss)]
            if len(curve) > MAX_POINTS:
                curve, self.gap = curve[::2], 2 * curve[-1][1] / MAX_POINTS
            progress.done, progress.curve = event.done, curve
