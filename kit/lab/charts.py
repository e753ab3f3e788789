"""Builds the data of a report's charts about a model's answers. `plots` draws them.

With one entry, a chart has a line for each scored split. With several, it has a line for each
entry, over all its scored rows. An entry's seeds are averaged.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Literal

import numpy as np

from kit.data.dataset import Info, rung
from kit.data.tasks import TASKS
from kit.judge.result import Result
from kit.lab import records
from kit.lab.breakdowns import (
    Shares,
    SingleSteps,
    decoded,
    is_decimal,
    means,
    single_steps,
    token_cases,
    token_chance,
)
from kit.lab.records import Run
from kit.pages.html import LADDERS
from kit.rows import Array

Points = list[tuple[float, float]]
_PADDING = "Padding is not counted. Chance is the accuracy of a position's most common token."


@dataclass(frozen=True)
class Line:
    name: str
    colour: int
    points: Points
    dashed: bool = False


@dataclass(frozen=True, kw_only=True)
class Chart:
    name: str
    title: str
    caption: str
    x: str
    lines: list[Line]
    y: Literal["accuracy", "loss", "count"] = "accuracy"
    trained: list[int] | None = None  # depths to mark; None where x is not a depth
    constant: float | None = None
    chance: Points = field(default_factory=list)  # chance accuracy, if it varies with x


@dataclass
class PlottedEntry:
    """An entry's scored runs, on a dataset that is not secret."""

    name: str
    colour: int
    runs: list[Run]
    _numbers: dict[str, Array | None] = field(default_factory=dict)

    @property
    def result(self) -> Result:
        result = self.runs[0].result
        assert isinstance(result, Result)
        return result

    def numbers(self, split: str) -> Array | None:
        """Returns a [2, rows] array of the bits of N, and T. Returns None for other kinds of
        prompt.
        """
        if split not in self._numbers:
            self._numbers[split] = _numbers(self.runs[0], split)
        return self._numbers[split]

    @cached_property
    def trained(self) -> list[int]:
        run = self.runs[0]
        numbers = _numbers(records.run(run.parent) if run.parent else run, "train")
        return [] if numbers is None else np.unique(numbers[1]).tolist()

    def right(self, split: str) -> Array:
        return np.asarray(np.mean([r.rows[split].right for r in self.runs if split in r.rows], 0))


# Gives x and y for each case in a split.
Measure = Callable[[PlottedEntry, str], tuple[Array, Array] | None]


def answer_charts(entries: list[PlottedEntry]) -> list[Chart]:
    return [chart for chart in _of_answers(entries) if chart.lines] if entries else []


def _of_answers(entries: list[PlottedEntry]) -> Iterator[Chart]:
    trained = sorted({depth for entry in entries for depth in entry.trained})
    constant, info = entries[0].result.constant, entries[0].runs[0].setting.info
    assert info
    # Splits have different depths, so one line over all of them would mostly show how they differ.
    for place, split in enumerate(entries[0].result.splits if entries[1:] else [""], 1):
        yield Chart(
            name=f"depth-{place}" if split else "depth",
            title=f"Accuracy against T: {split}" if split else "Accuracy against T",
            caption="The scored rows. Trained depths are shaded.",
            x="Depth T",
            lines=_lines(entries, _by_number(1), split),
            trained=trained,
            constant=entries[0].result.splits[split].constant if split else constant,
        )
    yield Chart(
        name="ladders",
        title="Ladders",
        caption="The same held-out N and x at every depth. Trained depths are shaded.",
        x="Depth T",
        lines=list(_ladders(entries)),
        trained=trained,
    )
    if not (info.task and TASKS[info.task].many_answers):
        scored = [entries[0].runs[0].rows[split] for split in entries[0].result.splits]
        digits, chance = is_decimal(info, scored[0]), token_chance(info, scored)
        yield Chart(
            name="digits",
            title=f"Accuracy by {'digit' if digits else 'answer'} position",
            caption=f"Each token of the scored rows' answers, taken alone. {_PADDING}",
            x="Digit, from the units" if digits else "Token, from the first",
            lines=_lines(entries, _by_token(info, chance)),
            chance=list(chance.items()),
        )
    yield Chart(
        name="moduli",
        title="Accuracy by modulus size",
        caption="The scored rows.",
        x="Bits of N",
        lines=_lines(entries, _by_number(0)),
        constant=constant,
    )
    yield from _of_single_steps(entries)
    yield Chart(
        name="iterations",
        title="Accuracy by iteration",
        caption="From the model's Trace. A batch that has stopped keeps its last answers.",
        x="Iteration",
        lines=_lines(entries, _by_iteration),
        constant=constant,
    )
    by_depth = _lines(entries, _used_by_depth)
    yield Chart(
        name="iterations-used",
        title="Iterations used",
        caption=f"From the model's Trace: the scored rows' {'mean' if by_depth else 'shares'}.",
        x="Depth T" if by_depth else "Iterations, at most",
        y="count" if by_depth else "accuracy",
        lines=by_depth or _lines(entries, _used_at_most),
        trained=trained if by_depth else None,
    )


def _numbers(run: Run, split: str) -> Array | None:
    info = run.setting.info
    if not (info and split in run.rows and (rows := decoded(info, run.rows[split]))):
        return None
    try:
        return np.array([(n.bit_length(), depth) for n, _, depth, _ in rows], np.int64).T
    except OverflowError:  # a dataset folder with another kind of prompt
        return None


def _lines(entries: list[PlottedEntry], measure: Measure, only: str = "") -> list[Line]:
    if len(entries) == 1:
        groups = [(s, c, entries[0], [s]) for c, s in enumerate(entries[0].result.splits)]
    else:
        groups = [(s.name, s.colour, s, [only] if only else list(s.result.splits)) for s in entries]
    lines = []
    for name, colour, entry, splits in groups:
        if cases := [found for split in splits if (found := measure(entry, split))]:
            shares = means(*map(np.concatenate, zip(*cases, strict=True)))
            lines.append(Line(name, colour, list(shares.items())))
    return [line for line in lines if line.points]


def _by_number(which: int) -> Measure:
    def measure(entry: PlottedEntry, split: str) -> tuple[Array, Array] | None:
        numbers = entry.numbers(split)
        return None if numbers is None else (numbers[which], entry.right(split))

    return measure


def _by_token(info: Info, places: Shares) -> Measure:
    return lambda entry, split: token_cases(info, [run.rows[split] for run in entry.runs], places)


def _of_single_steps(entries: list[PlottedEntry]) -> Iterator[Chart]:
    found = [(entry, steps) for entry in entries if (steps := single_steps(entry.runs))]
    if not found:
        return

    def lines(part: Callable[[SingleSteps], dict[str, Shares]]) -> list[Line]:
        return [
            _ladder_line(entries, entry, ladder, list(shares.items()))
            for entry, steps in found
            for ladder, shares in part(steps).items()
        ]

    yield Chart(
        name="step-moduli",
        title="One step, by modulus size",
        caption="Held-out x at T = 1. These rows are not scored.",
        x="Bits of N",
        lines=lines(lambda steps: steps.by_modulus),
    )
    yield Chart(
        name="step-quotients",
        title="One step, by quotient size",
        caption="The quotient is how many times the step subtracts N. At 0, none is needed.",
        x="Bits of the quotient, at most",
        lines=lines(lambda steps: steps.by_quotient),
    )
    yield Chart(
        name="step-digits",
        title="One step, by digit position",
        caption=f"Each digit of the answers at T = 1, taken alone. {_PADDING}",
        x="Digit, from the units",
        lines=lines(lambda steps: steps.by_digit),
        chance=list(found[0][1].digit_chance.items()),
    )


def _ladder_line(
    entries: list[PlottedEntry], entry: PlottedEntry, ladder: str, points: Points
) -> Line:
    index, name = list(LADDERS).index(ladder), LADDERS[ladder]
    if len(entries) == 1:
        return Line(name, index, points, dashed=bool(index))
    return Line(f"{entry.name[0]}: {name}", entry.colour, points, dashed=bool(index))


def _ladders(entries: list[PlottedEntry]) -> Iterator[Line]:
    for entry in entries:
        reached = dict.fromkeys(split for run in entry.runs for split in run.rows)
        rungs = sorted((found, split) for split in reached if (found := rung(split)))
        for ladder in LADDERS:
            points: Points = [(t, fmean(entry.right(s))) for (on, t), s in rungs if on == ladder]
            if any(depth > 1 for depth, _ in points):  # T = 1 has charts of its own
                yield _ladder_line(entries, entry, ladder, points)


def _by_iteration(entry: PlottedEntry, split: str) -> tuple[Array, Array] | None:
    """Returns a split's accuracy at each iteration, averaged over seeds.

    Curves are padded to the entry's longest, so that every point covers the same splits and seeds.
    """
    traces = [run.traces for run in entry.runs]
    lengths = (len(t[s].accuracy) for t in traces for s in entry.result.splits if s in t)
    longest = max(lengths, default=0)
    curves = [t[split].accuracy for t in traces if split in t and t[split].accuracy]
    if not curves:
        return None
    padded = [np.pad(curve, (0, longest - len(curve)), "edge") for curve in curves]
    return np.arange(1, longest + 1), np.mean(padded, 0)


def _used(entry: PlottedEntry, split: str) -> list[Array]:
    traces = (run.traces.get(split) for run in entry.runs)
    return [trace.iterations for trace in traces if trace and trace.iterations is not None]


def _used_by_depth(entry: PlottedEntry, split: str) -> tuple[Array, Array] | None:
    used, numbers = _used(entry, split), entry.numbers(split)
    if not used or numbers is None:
        return None
    return np.tile(numbers[1], len(used)), np.concatenate(used)


def _used_at_most(entry: PlottedEntry, split: str) -> tuple[Array, Array] | None:
    every = [used for other in entry.result.splits for used in _used(entry, other)]
    if not (own := _used(entry, split)):
        return None
    counts = np.unique([math.ceil(n) for n in np.unique(np.concatenate(every)) if abs(n) < 1e9])
    ordered = np.sort(np.concatenate(own))
    return counts, np.searchsorted(ordered, counts, "right") / len(ordered)
