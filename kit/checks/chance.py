"""Decides whether answers are right more often than chance would make them.

Chance is worked out from the model's own answers. A row's chance is the share of the other rows,
with the same N and T, for which its answer would be right too. So no way of guessing counts as
skill, however well it fits the answers' distribution, and no margin is needed on top.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from kit.data.answers import best_constant, constant_accuracy, correct_rows
from kit.data.dataset import Dataset
from kit.data.laws import Law
from kit.rows import Array, Rows, Tokens

FALSE_ALARMS = 1e-7  # the false-positive rate of one test. Honest entries take thousands in all


class Skill(NamedTuple):
    """A group of rows on which the model does better than chance."""

    rows: Array  # indices of the rows that were right, in the group that beats chance
    total: int
    expected: float

    def __str__(self) -> str:
        right = f"{len(self.rows):,} of {self.total:,} right"
        return f"it gets {right}, where chance would give about {math.ceil(self.expected):,}"


def surprise(count: int, expected: float) -> float:
    """Returns −log of the Chernoff bound on the probability of `count` independent hits."""
    return count * math.log(count / expected) - count + expected if count > expected else 0


def skills(dataset: Dataset, rows: Rows, predicted: Array) -> list[Skill]:
    """Returns the groups of rows on which the predictions beat chance.

    It tests all the rows together, and then each length of N and each T separately.
    """
    right = correct_rows(rows, predicted, dataset.info.task)
    if right.sum() < 2:
        return []
    described = _describe(dataset, rows)
    chances = _chances(rows, predicted, described)
    groups = defaultdict[Hashable, list[int]](list)
    # A question that is asked again, or that has the same answer at another T, counts once.
    for index in {row.question: i for i, row in enumerate(described) if row.question}.values():
        for kind in (None, *described[index].kinds):
            groups[kind].append(index)
    found = []
    for members in map(np.array, groups.values()):
        skill = Skill(members[right[members]], len(members), chances[members].sum())
        if surprise(len(skill.rows), skill.expected) > math.log(len(groups) / FALSE_ALARMS):
            found.append(skill)
    return found


class _Row(NamedTuple):
    question: Hashable  # None where copying x is right, which shows nothing
    peers: Hashable  # rows that share this have answers of the same distribution
    kinds: tuple[Hashable, ...]  # the groups in which it is tested
    least_chance: float


def _describe(dataset: Dataset, rows: Rows) -> list[_Row]:
    if not dataset.info.task:
        with suppress(ValueError):  # a folder may hold any kind of prompt
            law, decoded = Law.parse(dataset.info.law), dataset.info.disguise.decode(rows)
            lengths = rows.answers.lengths.tolist()
            return [_describe_row(law, *both) for both in zip(decoded, lengths, strict=True)]
    constant = constant_accuracy(rows, best_constant([rows]), dataset.info.task)
    return [_Row(tuple(prompt), len(prompt), (), constant) for prompt in rows.prompts.to_lists()]


def _describe_row(law: Law, row: tuple[int, int, int, int], length: int) -> _Row:
    n, x, depth, y = row
    copied = x % 10**length == y
    least_chance = max(4 / max(4, n), 0.1**length, 1e-30)  # a quarter of all x are squares
    if depth == 1 and not law.quotient(x, n):
        # N plays no part, so this is one question under every N, and few answers are as short.
        # Such rows are tested apart, or their high chance would hide skill on the others.
        least_chance = max(least_chance, 1 / max(1, x))
        return _Row(None if copied else (x, y), (n, depth), ("no reduction",), least_chance)
    kinds = f"N of {len(str(n))} digits", f"T = {depth}"
    return _Row(None if copied else (n, x, y), (n, depth), kinds, least_chance)


def _chances(rows: Rows, predicted: Array, described: list[_Row]) -> Array:
    answers = list(map(tuple, rows.answers.to_lists()))
    counts = Counter(zip((row.peers for row in described), answers, strict=True))
    sizes, lengths = Counter(row.peers for row in described), set(map(len, answers))
    chances = []
    for row, answer, given in zip(
        described, answers, Tokens(predicted, rows.prompts.lengths).to_lists(), strict=True
    ):
        tails = {tuple(given[-length:]) for length in lengths}  # an answer is read from the end
        others = sum(counts[row.peers, tail] for tail in tails) - (answer in tails)
        chances.append(max(row.least_chance, others / max(1, sizes[row.peers] - 1)))
    return np.array(chances)
