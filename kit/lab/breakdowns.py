"""Breaks a run's accuracy down by modulus size, by quotient and by digit.

A model whose single step is right half the time scores almost nothing at the scored depths. So
progress shows first in single steps, which are the unscored rungs at T = 1.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kit.data.dataset import LADDER_PREFIXES, Info
from kit.data.encoding import ALPHABET
from kit.data.laws import Law
from kit.data.tasks import TASKS
from kit.judge.details import split_of
from kit.lab.records import Answers, Run
from kit.rows import Array

Shares = dict[int, float]


@dataclass(frozen=True)
class SingleSteps:
    """Accuracies at T = 1. The three `by_` fields have an entry for each ladder."""

    by_modulus: dict[str, Shares]  # by the bits of N
    by_quotient: dict[str, Shares]  # by the bits of x² // N, rounded up to 0, 1, 2, 4, 8 ...
    by_digit: dict[str, Shares]  # by place, from 1 for the units
    digit_chance: Shares


def single_steps(runs: Sequence[Run]) -> SingleSteps | None:
    """Averages accuracy at T = 1 over runs of one dataset. Returns None if there is none."""
    if not (info := runs[0].setting.info):
        return None
    steps, asked = SingleSteps({}, {}, {}, {}), {}
    for ladder in LADDER_PREFIXES:
        answered = [run.rows[split] for run in runs if (split := split_of(ladder, 1)) in run.rows]
        if not (answered and (rows := decoded(info, answered[0]))):
            continue
        law, right = Law.parse(info.law), np.mean([each.right for each in answered], 0)
        quotients = [law.quotient(x, n).bit_length() for n, x, _, _ in rows]
        rounded = [bits and 1 << (bits - 1).bit_length() for bits in quotients]
        steps.by_modulus[ladder] = means(np.array([n.bit_length() for n, *_ in rows]), right)
        steps.by_quotient[ladder] = means(np.array(rounded), right)
        asked[ladder] = answered
    steps.digit_chance.update(token_chance(info, [answered[0] for answered in asked.values()]))
    for ladder, answered in asked.items():
        steps.by_digit[ladder] = means(*token_cases(info, answered, steps.digit_chance))
    return steps if asked else None


def decoded(info: Info, rows: Answers) -> list[tuple[int, int, int, int]]:
    """Returns each row's N, x, T and answer. For other kinds of prompt, the list is empty."""
    try:
        return [] if info.task else info.disguise.decode(rows)
    except ValueError:  # a dataset folder may hold any kind of prompt
        return []


def means(groups: Array, values: Array) -> Shares:
    """Returns the mean of the finite values in each group."""
    known = np.isfinite(values)
    names, index = np.unique(groups[known], return_inverse=True)
    shares = np.bincount(index, values[known]) / np.bincount(index)
    return dict(zip(names.tolist(), shares.tolist(), strict=True))


def is_decimal(info: Info, rows: Answers) -> bool:
    return TASKS[info.task].decimal if info.task else bool(decoded(info, rows))


def token_cases(info: Info, answered: Sequence[Answers], wanted: Shares) -> tuple[Array, Array]:
    """Returns, for each token at a `wanted` place, that place and its accuracy over the runs."""
    places = _places(info, answered[0])
    same = np.mean([rows.predicted.ids == rows.answers.ids for rows in answered], 0)
    counted = np.isin(places, list(wanted))
    return places[counted], same[counted]


def token_chance(info: Info, splits: Sequence[Answers]) -> Shares:
    """Returns, for each place, the accuracy of always predicting its most common token.

    A place that always holds the same token is left out, since predicting it takes no skill.
    """
    counts = defaultdict[int, Counter[int]](Counter)
    for rows in splits:
        places = _places(info, rows)
        tokens = rows.answers.ids[places > 0].tolist()
        for place, token in zip(places[places > 0].tolist(), tokens, strict=True):
            counts[place][token] += 1
    with_constants = sorted(place for place, seen in counts.items() if len(seen) > 1)
    return {place: max(counts[place].values()) / counts[place].total() for place in with_constants}


def _places(info: Info, rows: Answers) -> Array:
    """Returns each answer token's place: 1 for the first token or, in a number, for the units
    digit.

    Padding, which is a number's leading zeros and a task's blank slots, gets place 0.
    """
    answers, index = rows.answers, np.arange(rows.answers.width)
    if not is_decimal(info, rows):
        blank = (answers.ids == ALPHABET.index("$")) & bool(info.task)
        return np.asarray((index + 1) * (answers.mask() & ~blank))
    numerals = info.disguise.x
    places = (index + 1 if numerals.reverse else answers.lengths[:, None] - index) * answers.mask()
    nonzero = answers.ids != ALPHABET.index(numerals.symbols[0])
    return np.asarray(places * (places <= (places * nonzero).max(1, keepdims=True).clip(1)))
