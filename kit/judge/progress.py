"""Records a run's phase, loss curve, logged metrics and latest output from its events."""

from time import monotonic

from pydantic import BaseModel

from kit import protocol
from kit.judge.result import Validation, output_tail
from kit.judge.sandbox import Event

MAX_POINTS = 400
Point = tuple[int, float, float]  # step, seconds, value


class Progress(BaseModel):
    """The state of a run so far. The submission controls it, so it is as secret as the result."""

    phase: str = "start"
    done: float = 0.0
    curve: list[Point] = []  # of the loss
    metrics: dict[str, list[Point]] = {}  # from `spec.log`
    output: str = ""  # the end of what the submission has printed


class Recorder:
    def __init__(self) -> None:
        self.progress = Progress()
        self.began = monotonic()
        self.gaps: dict[str | None, float] = {}  # the least time between two points of each curve
        self.entered: dict[str, float] = {}  # when each phase first began

    def on_event(self, event: Event) -> None:
        """Updates the progress.

        Curves are replaced and never changed in place, since another thread may be reading them.
        """
        progress = self.progress
        if isinstance(event, str):
            progress.output = output_tail(progress.output, event)
        elif isinstance(event, protocol.Position):
            if progress.phase == "start":
                self.began = monotonic()
            progress.phase = event.phase
            self.entered.setdefault(event.phase, monotonic() - self.began)
        elif isinstance(event, Validation):  # the clock stood still meanwhile
            self.began = monotonic() - event.seconds
        elif isinstance(event, protocol.TrainingUpdate):
            progress.done = event.done
            if not event.is_point:
                return
            when = event.step, round(monotonic() - self.began, 3)
            progress.curve = self._added(None, progress.curve, (*when, event.loss))
            metrics = dict(progress.metrics)
            for name, value in event.metrics.items():
                if name in metrics or len(metrics) < protocol.MAX_METRICS:
                    metrics[name] = self._added(name, metrics.get(name, []), (*when, value))
            progress.metrics = metrics

    def _added(self, name: str | None, curve: list[Point], point: Point) -> list[Point]:
        """Returns the curve with a new point, thinned out if it has become too long."""
        if len(curve) > 1 and curve[-1][1] - curve[-2][1] < self.gaps.get(name, 0):
            curve = curve[:-1]  # the latest point is always shown
        curve = [*curve, point]
        if len(curve) > MAX_POINTS:
            curve, self.gaps[name] = curve[::2], 2 * curve[-1][1] / MAX_POINTS
        return curve
