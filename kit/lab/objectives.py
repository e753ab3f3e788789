"""The objective that a sweep ranks by, and the rule that stops a trial early.

A trial's merit is the objective's value, negated if lower is better, so higher merit is always
better.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import Literal, Self

from kit.data.dataset import Dataset
from kit.errors import UsageError
from kit.judge import validation
from kit.judge.details import questions
from kit.judge.result import Validation
from kit.lab.records import Run

LEAST_CURVES = 3  # finished trials needed before the median rule applies
GRACE = 1 / 3  # no trial is stopped in this first part of its budget


@dataclass(frozen=True)
class Objective:
    kind: Literal["accuracy", "loss", "min", "max"]
    name: str = ""  # a split or a metric; "" means the mean of the scored splits

    @classmethod
    def parse(cls, text: str, datasets: Iterable[Dataset]) -> Self:
        match text.partition(":"):
            case ("min" | "max" as kind, ":", name) if name:
                return cls("min" if kind == "min" else "max", name)
            case ("loss", _, name):
                found = cls("loss", name)
            case _:
                found = cls("accuracy", "" if text == "score" else text)
        for data in datasets if found.name else ():
            known = validation.sample(data) if found.kind == "loss" else questions(data)
            if found.name not in known:
                raise UsageError(
                    "--objective takes score, SPLIT, loss, loss:SPLIT, min:METRIC or max:METRIC. "
                    f"{data.name} has no {found.kind} for {found.name}; it has {', '.join(known)}"
                )
        return found

    @property
    def sign(self) -> int:
        return -1 if self.kind in ("loss", "min") else 1

    def value(self, run: Run) -> float | None:
        """Returns a run's value of the objective, or None if it is unscored or has no value."""
        if run.status != "scored":
            return None
        if self.kind == "accuracy" and not self.name:
            return run.accuracy
        if self.kind == "accuracy":
            return float(run.rows[self.name].right.mean()) if self.name in run.rows else None
        if self.kind == "loss":
            ended = [point for point in run.validation if point.step == run.result.steps]
            return self._sampled(ended[-1]) if ended else None
        return run.metrics[self.name][-1].value if self.name in run.metrics else None

    def merit_at(self, point: Validation) -> float:
        """Returns the merit of a validation point: by the objective if it was sampled, or else by
        loss.
        """
        sampled = self.kind in ("accuracy", "loss") and self.name in ("", *point.splits)
        judge = self if sampled else Objective("loss")
        value = judge._sampled(point)
        return float("-inf") if value is None else judge.sign * value

    def _sampled(self, point: Validation) -> float | None:
        splits = [self.name] if self.name else point.scored
        values = [getattr(point.splits[split], self.kind) for split in splits]
        return None if None in values else fmean(values)


@dataclass(frozen=True)
class MedianRule:
    """Stops a trial that is behind the median of the finished trials at the same point.

    The rule holds those medians itself, so that it can be sent to another machine with the trial.
    """

    objective: Objective
    medians: tuple[float, ...]
    trials: int

    @classmethod
    def of(cls, objective: Objective, runs: Sequence[Run], points: int) -> Self | None:
        curves = [
            list(map(objective.merit_at, run.validation))
            for run in runs
            if run.status == "scored" and len(run.validation) == points
        ]
        medians = tuple(map(median, zip(*curves, strict=True)))
        return cls(objective, medians, len(curves)) if len(curves) >= LEAST_CURVES else None

    def __call__(self, point: Validation, number: int) -> str | None:
        if not GRACE * len(self.medians) <= number <= len(self.medians):
            return None
        if self.objective.merit_at(point) >= self.medians[number - 1]:
            return None
        return (
            f"at step {point.step:,} its held-out curve was behind the median of "
            f"{self.trials} finished trials"
        )
