"""Accuracies, their intervals, and the ladders' certified depths."""

import math
from collections.abc import Collection, Mapping
from statistics import NormalDist, fmean

from kit.data.answers import constant_accuracy, correct_rows
from kit.judge.result import Ladder, Score
from kit.rows import Array, Rows

_Z = NormalDist().inv_cdf(0.975)


def score(rows: Rows, predicted: Array, constant: list[int], task: str | None = None) -> Score:
    correct, total = int(correct_rows(rows, predicted, task).sum()), len(rows)
    return Score(
        correct=correct,
        total=total,
        accuracy=correct / total,
        interval=wilson(correct, total),
        constant=constant_accuracy(rows, constant, task),
    )


def wilson(correct: float, total: int, z: float = _Z) -> tuple[float, float]:
    """Returns the Wilson score interval of an accuracy, by default at 95%."""
    centre = correct + z**2 / 2
    radius = z * math.sqrt(correct * (total - correct) / total + z**2 / 4)
    low, high = (centre - radius) / (total + z**2), (centre + radius) / (total + z**2)
    return 0.0 if correct == 0 else low, 1.0 if correct == total else high


def mean_interval(scores: Collection[Score]) -> tuple[float, float]:
    """Returns the interval of the mean of independent splits.

    Their Wilson margins are added in quadrature.
    """
    mean = fmean(s.accuracy for s in scores)
    below = math.hypot(*(s.accuracy - s.interval[0] for s in scores)) / len(scores)
    above = math.hypot(*(s.interval[1] - s.accuracy for s in scores)) / len(scores)
    return mean - below, mean + above


def ladder(rungs: Mapping[int, Score | None]) -> Ladder:
    """Returns the ladder with its certified depth: the last of the perfect rungs from T = 1 up."""
    certified = None
    for depth, rung in sorted(rungs.items()) if 1 in rungs else ():
        if rung is None or rung.correct < rung.total:
            break
        certified = depth
    return Ladder(rungs=dict(rungs), certified=certified)
