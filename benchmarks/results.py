"""Regenerates the tables in docs/baselines.md and docs/methods.md, and the plot of depth.

python -m benchmarks.results [TABLE...] [--device cuda] [--resume]
"""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Annotated

import typer

from benchmarks import methods
from benchmarks.bench import DOCS, SEEDS, Arm, Bench, Table, publish, result, spread, with_interval
from kit import paths
from kit.lab import Run, plots
from kit.lab.charts import Chart, PlottedEntry, _by_number, _lines

DATASETS = "easy", "e1", "e5"
SHORT_SECONDS = 20
# The official sets, by the shallowest T that they train on.
WITH_ONE_STEP = "e1", "e2", "e5", "e6", "e7", "e8", "e9", "e10", "m6", "m7", "m8", "m9", "m10"
FROM_TWO_STEPS = "e3", "e4", "m3", "m5"
FROM_FOUR_STEPS = "m1", "m2", "m4"
PLOTTED = "harmonic", "digit_step", "rest", "looped", "transformer"


def everything(bench: Bench) -> Table:
    names = [name for name in paths.baselines() if name != paths.STARTER]  # it has its own table
    arms = [Arm(n, d, seconds=SHORT_SECONDS, seeds=SEEDS[:1]) for n in names for d in DATASETS]
    graded = bench.graded(*arms)
    runs = {(arm.baseline, arm.dataset): found for arm, found in zip(arms, graded, strict=True)}
    names.sort(key=lambda name: -sum(runs[name, d][0].accuracy or 0 for d in DATASETS))
    _plot({name: runs[name, "easy"][0] for name in PLOTTED})
    return [
        [_hardware(graded[0]), *(f"`{dataset}`" for dataset in DATASETS)],
        *([f"`{name}`", *(with_interval(runs[name, d]) for d in DATASETS)] for name in names),
        ["best constant", *(_constant(runs[names[0], dataset]) for dataset in DATASETS)],
    ]


def calculator(bench: Bench) -> Table:
    names = "easy", "medium", *WITH_ONE_STEP, "sixty-bits", "hard-plain", *FROM_TWO_STEPS
    arms = [Arm("calculator", name, seconds=60, checks=True) for name in names] + [
        Arm("calculator", name, seconds=60, seeds=SEEDS[:1], checks=True)
        for name in (*FROM_FOUR_STEPS, "another-law", "hard-practice")
    ]
    return _certified(bench, arms, "unseen_n")


def harmonic(bench: Bench) -> Table:
    names = "easy", "e1", "e5", "medium"
    arms = [Arm("harmonic", name, seconds=60, seeds=SEEDS[:1], checks=True) for name in names]
    return _certified(bench, arms, "seen_n")


def _certified(bench: Bench, arms: list[Arm], ladder: str) -> Table:
    """Tabulates each arm's score, and the T that each seed certified on a ladder."""
    graded = bench.graded(*arms)
    table = [[_hardware(graded[0]), "Seeds", "Score", "Best constant", "Certified T", "Verdict"]]
    for arm, runs in zip(arms, graded, strict=True):
        ladders = [found for run in runs if (found := result(run).ladders.get(ladder))]
        table.append(
            [
                *(f"`{arm.dataset}`", str(len(runs))),
                *(spread(run.accuracy or 0 for run in runs), _constant(runs)),
                ", ".join(str(found.certified or "none") for found in ladders),
                _distinct(run.verdict for run in runs),
            ]
        )
    return table


def _constant(runs: list[Run]) -> str:
    return spread(result(run).constant or 0 for run in runs)


def _hardware(runs: list[Run]) -> str:
    return _distinct(run.device for run in runs)


def _distinct(values: Iterable[str | None]) -> str:
    return ", ".join(dict.fromkeys(map(str, values)))


def _plot(runs: dict[str, Run]) -> None:
    scored = [PlottedEntry(name, colour, [run]) for colour, (name, run) in enumerate(runs.items())]
    lines = _lines(scored, lambda s, split: None if split == "fresh_x" else _by_number(1)(s, split))
    title = "easy: held-out prompts with a trained x"
    view = Chart(
        name="", title=title, caption="", x="Depth T", lines=lines, trained=scored[0].trained
    )
    (DOCS / "depth.png").write_bytes(plots.png(view))


def main(
    tables: Annotated[list[str] | None, typer.Argument(show_default="all")] = None,
    device: str = "cpu",
    workers: Annotated[int, typer.Option(help="Runs at once. On one GPU, give 1.")] = os.cpu_count()
    or 1,
    resume: Annotated[bool, typer.Option(help="Reuse the ledger's runs, even if stale.")] = False,
) -> None:
    makers = *methods.EXPERIMENTS, everything, calculator, harmonic
    known = {make.__name__: make for make in makers}
    if unknown := set(tables or ()) - set(known):
        raise typer.BadParameter(f"{', '.join(unknown)}: the tables are {', '.join(known)}")
    with ThreadPoolExecutor(workers) as pool, ThreadPoolExecutor(len(known)) as experiments:
        bench = Bench(pool, device, resume)
        started = {experiments.submit(known[name], bench): name for name in tables or known}
        try:
            for done in as_completed(started):
                publish(started[done], done.result())
        finally:
            pool.shutdown(cancel_futures=True)


if __name__ == "__main__":
    typer.run(main)
