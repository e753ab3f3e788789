"""Compares predicted tokens with the answers."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from statistics import NormalDist, fmean

import numpy as np

from kit.judge.result import Ladder, Score
from kit.rows import Array, Rows, Tokens

_Z = NormalDist().inv_cdf(0.975)
_ROWS_FOR_CONSTANT = 20_000


def correct_rows(rows: Rows, predicted: Array) -> Array:
    """Which rows have every answer token right, given a token for each position of the prompt."""
    positions = rows.answer_positions()
    given = np.take_along_axis(predicted, positions, axis=1)
    return np.asarray(((given == rows.answers.ids) | (positions < 0)).all(axis=1))


def best_constant(splits: Collection[Rows]) -> list[int]:
    """The one answer that scores best on these splits. It is also right where its tail is."""
    shares: defaultdict[tuple[int, ...], float] = defaultdict(float)
    for rows in splits:
        sample = rows.spread(_ROWS_FOR_CONSTANT)
        for answer, count in Counter(map(tuple, sample.answers.to_lists())).items():
            shares[answer] += count / len(sample)
    lengths = {len(answer) for answer in shares}
    return list(
        max(shares, key=lambda a: sum(shares.get(a[-k:], 0) for k in lengths if k <= len(a)))
    )


def constant_prediction(prompts: Tokens, answer: list[int]) -> Array:
    """What a model would predict that ends every prompt with `answer`."""
    from_end = prompts.lengths[:, None] - 1 - np.arange(prompts.width)
    return np.asarray(np.take([*reversed(answer), -1], from_end, mode="clip"))


def score(rows: Rows, predicted: Array, constant: list[int]) -> Score:
    correct, total = int(correct_rows(rows, predicted).sum()), len(rows)
    return Score(
        correct=correct,
        total=total,
        accuracy=correct / total,
        interval=wilson(correct, total),
        constant=correct_rows(rows, constant_prediction(rows.prompts, constant)).mean(),
    )


def wilson(correct: int, total: int) -> tuple[float, float]:
    centre = correct + _Z**2 / 2
    radius = _Z * math.sqrt(correct * (total - correct) / total + _Z**2 / 4)
    low, high = (centre - radius) / (total + _Z**2), (centre + radius) / (total + _Z**2)
    return 0.0 if correct == 0 else low, 1.0 if correct == total else high


def mean_interval(scores: Collection[Score]) -> tuple[float, float]:
    """For the mean of independent splits: their Wilson margins, added in quadrature."""
    mean = fmean(s.accuracy for s in scores)
    below = math.hypot(*(s.accuracy - s.interval[0] for s in scores)) / len(scores)
    above = math.hypot(*(s.interval[1] - s.accuracy for s in scores)) / len(scores)
    return mean - below, mean + above


def ladder(rungs: Mapping[int, Score | None]) -> Ladder:
    """Certifies the last rung of an unbroken run of perfect ones from T = 1."""
    certified = None
    for depth, rung in sorted(rungs.items()) if 1 in rungs else ():
        if rung is None or rung.correct < rung.total:
            break
        certified = depth
    return Ladder(rungs=dict(rungs), certified=certified)
