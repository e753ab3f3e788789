"""95% intervals over two kinds of noise: the seed, and the choice of rows.

Each kind gives a margin, and the margins are added in quadrature, as the judge does for splits.
That errs on the wide side, since a row that is right under some seeds only is counted in both.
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
    """The 97.5th percentile of Student's t."""

    def tails(t: float) -> object:
        return mpmath.betainc(freedom / 2, 0.5, 0, freedom / (freedom + t**2), True) - 0.05

    return float(mpmath.findroot(tails, (_Z, 13), solver="anderson"))


def seed_margin(values: Sequence[float]) -> float:
    """For the mean of one value a seed. 0 for one seed, whose noise cannot be measured."""
    count = len(values)
    return student(count - 1) * stdev(values) / math.sqrt(count) if count > 1 else 0


def accuracy_interval(splits: Sequence[Array]) -> Interval:
    """For the mean of the splits' accuracies, given [seeds, rows] of each: right or wrong."""
    by_seed = np.mean([right.mean(1) for right in splits], 0)
    mean, seeds = float(by_seed.mean()), seed_margin(by_seed.tolist())
    margins = [np.subtract(wilson(r.sum() / len(r), r.shape[1]), r.mean()) for r in splits]
    below, above = np.hypot(np.linalg.norm(margins, axis=0) / len(splits), seeds).tolist()
    return max(0, mean - below), min(1, mean + above)


def difference_interval(splits: Sequence[Array]) -> Interval:
    """For the mean of the splits' differences, given [seeds, rows] of each: -1, 0 or 1.

    Each split gains a row won by either side, as in Bonett and Price's interval for paired
    proportions, so that a few lucky rows do not pass for a difference.
    """
    by_seed = np.mean([change.mean(1) for change in splits], 0)
    by_row = [np.append(change.mean(0), [-1, 1]) for change in splits]
    rows = _Z * math.sqrt(sum(row.var() / len(row) for row in by_row)) / len(splits)
    return around(float(by_seed.mean()), math.hypot(rows, seed_margin(by_seed.tolist())), -1)


def around(mean: float, margin: float, lowest: float = 0) -> Interval:
    return max(lowest, mean - margin), min(1, mean + margin)
