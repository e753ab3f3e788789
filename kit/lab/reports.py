"""Writes a self-contained HTML report on a run, an entry or a comparison of entries."""

import base64
from contextlib import suppress
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from statistics import fmean
from string import ascii_uppercase

import numpy as np

from kit.checks.source import SourceError, source_text
from kit.errors import UsageError
from kit.judge.result import Result
from kit.lab import entries, plots
from kit.lab.charts import Chart, PlottedEntry, answer_charts
from kit.lab.curves import curves
from kit.lab.entries import Choice, Comparison, Summary
from kit.lab.records import Run
from kit.pages.drawing import COLOURS
from kit.pages.html import environment

MAX_ENTRIES = len(COLOURS)
MISTAKES = 3  # how many wrong answers to show for each scored split


@dataclass(frozen=True)
class Report:
    page: Path
    pictures: list[Path]
    entries: list[Summary]
    comparisons: list[Comparison]  # each later entry against the first
    charts: list[Chart]


@dataclass(frozen=True)
class _Entry:
    name: str
    runs: list[Run]
    summary: Summary

    @property
    def scored(self) -> list[Run]:
        return [run for run in self.runs if run.status == "scored" and run.digest]

    @property
    def shown(self) -> Run:
        """The run to show wherever seeds cannot be averaged: the first that was scored, if any."""
        return next(iter(self.scored), self.runs[0])

    @property
    def result(self) -> Result | None:
        whole = self.shown.status != "unfinished" and self.shown.result
        return whole if isinstance(whole, Result) else None

    @property
    def times(self) -> dict[str, float]:
        timed = [run.times for run in self.runs if run.times]
        parts = dict.fromkeys(part for times in timed for part in times)
        return {part: fmean(times.get(part, 0) for times in timed) for part in parts}

    @property
    def mistakes(self) -> list[tuple[str, ...]]:
        found = []
        for split in self.summary.splits:
            wrong = np.flatnonzero(~(rows := self.shown.rows[split]).right)
            spread = np.linspace(0, len(wrong) - 1, min(MISTAKES, len(wrong))).astype(int)
            texts = rows.texts()
            found += [(split, *texts[row]) for row in wrong[spread]]
        return found

    @property
    def measures(self) -> dict[str, dict[str, float]]:
        """The Trace's measures, averaged over seeds, by name and then by scored split."""
        found: dict[str, dict[str, list[float]]] = {}
        for run in self.scored:
            for split in self.summary.splits.keys() & run.traces.keys():
                for name, mean in run.traces[split].measures.items():
                    found.setdefault(name, {}).setdefault(split, []).append(mean)
        return {n: {s: sum(v) / len(v) for s, v in by.items()} for n, by in found.items()}


def report(
    *choices: Choice, output: str | Path | None = None, png: str | Path | None = None
) -> Report:
    """Writes an HTML report on the chosen runs, or on the last run, as `kit report` does.

    `png` is a folder in which to save each chart as well.
    """
    chosen = [run for choice in choices or ["last"] for run in entries.chosen(choice)]
    groups = entries.grouped(chosen)
    if not 0 < len(groups) <= MAX_ENTRIES:
        raise UsageError(f"those runs are {len(groups)} entries; a report holds 1 to {MAX_ENTRIES}")
    if len({runs[0].digest for runs in groups}) > 1:
        listed = ", ".join(f"{runs[0].id} ({runs[0].dataset})" for runs in groups)
        raise UsageError(f"a report is of one dataset, and these runs' rows differ: {listed}")
    page = Path(output or f"report-{'-vs-'.join(str(runs[0].id) for runs in groups)}.html")
    if page.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"a report's name must end in .html, and {page} does not")
    letters = [f"{letter}: " for letter in ascii_uppercase] if groups[1:] else [""]
    shown = [
        _Entry(letter + runs[0].name, runs, entries.summarise(runs))
        for letter, runs in zip(letters, groups, strict=False)
    ]
    comparisons: dict[str, Comparison | str] = {}
    for other in shown[1:]:
        try:
            comparisons[other.name] = entries.compare(shown[0].runs, other.runs)
        except UsageError as error:
            comparisons[other.name] = str(error)
    charts = _charts(shown)
    page.write_text(_page(shown, comparisons, charts), "utf-8")
    pictures = []
    if png:
        Path(png).mkdir(parents=True, exist_ok=True)
        for chart in charts:
            pictures.append(Path(png, f"{page.stem}-{chart.name}.png"))
            pictures[-1].write_bytes(plots.png(chart))
    made = [c for c in comparisons.values() if isinstance(c, Comparison)]
    return Report(page, pictures, [entry.summary for entry in shown], made, charts)


def _charts(shown: list[_Entry]) -> list[Chart]:
    plotted = [PlottedEntry(e.name, colour, e.scored) for colour, e in enumerate(shown) if e.scored]
    return curves([(entry.name, entry.runs) for entry in shown]) + answer_charts(plotted)


def _page(
    shown: list[_Entry], comparisons: dict[str, Comparison | str], charts: list[Chart]
) -> str:
    lines = []
    with suppress(SourceError):
        lines = source_text(shown[0].shown.source).removesuffix("\n").split("\n")
    return (
        environment("kit.lab")
        .get_template("report.html")
        .render(
            entries=shown,
            comparisons=comparisons,
            charts=[(chart, base64.b64encode(plots.svg(chart)).decode()) for chart in charts],
            lines=lines,
            spans=entries.spans,
            colours=COLOURS,
            style=(files("kit.pages") / "static/style.css").read_text("utf-8"),
        )
    )
