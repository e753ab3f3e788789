"""Computes 95% intervals that allow for two kinds of noise: the seed, and the choice of rows.

Each kind gives a margin, and the margins are added in quadrature, as the judge does for splits. The
intervals are slightly too wide, since a row that is right for only some seeds adds to both margins.
"""

import math
from collections.abc import Sequence
from functools import cache
from statistics import NormalDist, stdev

import mpmath
import numpy as np

from kit.judge.score import wilson
from kit.rows import Array

Interval = tuple[float, float]
_Z = NormalDist().inv_cdf(0.975)


@cache
def student(freedom: int) -> float:
    """Returns the 97.5th percentile of Student's t with these degrees of freedom."""

    def tails(t: float) -> object:
        return mpmath.betainc(freedom / 2, 0.5, 0, freedom / (freedom + t**2), True) - 0.05

    return float(mpmath.findroot(tails, (_Z, 13), solver="anderson"))


def seed_margin(values: Sequence[float]) -> float:
    """Returns the 95% margin of a mean over seeds, or 0 if there is only one seed."""
    count = len(values)
    return student(count - 1) * stdev(values) / math.sqrt(count) if count > 1 else 0


def accuracy_interval(splits: Sequence[Array]) -> Interval:
    """Returns the interval of the splits' mean accuracy. Each split is [seeds, rows] of bools."""
    by_seed = np.mean([right.mean(1) for right in splits], 0)
    mean, seeds = float(by_seed.mean()), seed_margin(by_seed.tolist())
    margins = [np.subtract(wilson(r.sum() / len(r), r.shape[1]), r.mean()) for r in splits]
    below, above = np.hypot(np.linalg.norm(margins, axis=0) / len(splits), seeds).tolist()
    return max(0, mean - below), min(1, mean + above)


def difference_interval(splits: Sequence[Array]) -> Interval:
    """Returns the interval of the mean difference over splits.

    Each split is [seeds, rows] of -1, 0 or 1. One extra row won by each side is added to it, as in
    Bonett and Price's interval for paired proportions, so that a few lucky rows do not look like a
    real difference.
    """
    by_seed = np.mean([change.mean(1) for change in splits], 0)
    by_row = [np.append(change.mean(0), [-1, 1]) for change in splits]
    rows = _Z * math.sqrt(sum(row.var() / len(row) for row in by_row)) / len(splits)
    return around(float(by_seed.mean()), math.hypot(rows, seed_margin(by_seed.tolist())), -1)


def around(mean: float, margin: float, lowest: float = 0) -> Interval:
    return max(lowest, mean - margin), min(1, mean + margin)
