"""Builds the charts of a run's training, by step: its loss, held-out curves and logged metrics."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Literal

from kit.judge.result import Validation
from kit.lab.charts import Chart, Line, Points
from kit.lab.records import Run

Entries = Sequence[tuple[str, list[Run]]]  # each one's name and runs
Figure = Literal["accuracy", "loss"]


def curves(entries: Entries) -> list[Chart]:
    return [chart for chart in _charts(entries) if chart.lines]


def _charts(entries: Entries) -> Iterator[Chart]:
    runs = [(name, colour, run) for colour, (name, own) in enumerate(entries) for run in own]
    yield Chart(
        name="loss",
        title="Training loss",
        caption="Each point is the mean since the previous one. There is a line for each run.",
        x="Step",
        y="loss",
        lines=[
            Line(n, c, [(p.step, p.loss) for p in run.curve]) for n, c, run in runs if run.curve
        ],
    )
    figures: dict[Figure, str] = {"accuracy": "accuracy", "loss": "cross-entropy"}
    for figure, what in figures.items():
        yield Chart(
            name=f"validation-{figure}",
            title=f"Held-out {figure}",
            caption=f"The {what} on a fixed sample of each split. Training rows are dashed.",
            x="Step",
            y=figure,
            lines=[line for line in _held_out(entries, figure) if line.points],
        )
    for place, metric in enumerate(dict.fromkeys(m for *_, run in runs for m in run.metrics), 1):
        yield Chart(
            name=f"metric-{place}",
            title=metric,
            caption="From spec.log: the mean since the previous point. One line for each run.",
            x="Step",
            y="loss",
            lines=[
                Line(name, colour, [(p.step, p.value) for p in run.metrics[metric]])
                for name, colour, run in runs
                if metric in run.metrics
            ],
        )


def _held_out(entries: Entries, figure: Figure) -> Iterator[Line]:
    """Yields the held-out curves: one for each split if there is a single entry.

    With several entries, each gets two curves: one for its scored rows and one for its training
    rows.
    """
    for colour, (name, runs) in enumerate(entries):
        if not (found := [run.validation for run in runs if run.validation]):
            continue
        if entries[1:]:
            yield Line(name, colour, _averaged(found, found[0][0].scored, figure))
            yield Line(f"{name[0]}: train", colour, _averaged(found, ["train"], figure), True)
            continue
        for place, split in enumerate(found[0][0].splits):
            yield Line(split, place, _averaged(found, [split], figure), split == "train")


def _averaged(runs: list[list[Validation]], splits: list[str], figure: Figure) -> Points:
    """Averages over the splits, and over the runs that have the most points."""
    longest, points = max(map(len, runs)), []
    for together in zip(*(run for run in runs if len(run) == longest), strict=True):
        values = [getattr(point.splits[split], figure) for point in together for split in splits]
        if None not in values:
            points.append((fmean(point.step for point in together), fmean(values)))
    return points
