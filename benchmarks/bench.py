"""Runs an experiment's arms through the kit, one core each, and words their figures."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import fmean

from kit import lab
from kit.judge.result import Result
from kit.lab import Run

DOCS = Path(__file__).resolve().parent.parent / "docs"
SEEDS = 74, 75, 76
Constants = Mapping[str, object]
Table = list[list[str]]


@dataclass(frozen=True)
class Arm:
    baseline: str
    dataset: str  # a file in recipes/, or else a bundled name
    steps: int | None = None
    constants: Constants = field(default_factory=dict)
    seconds: float | None = None
    seeds: Sequence[int] = SEEDS
    checks: bool = False


@dataclass(frozen=True)
class Bench:
    pool: ThreadPoolExecutor
    device: str
    resume: bool

    def graded(self, *arms: Arm) -> list[list[Run]]:
        """Each arm's runs, by seed."""
        return self._all([partial(self._grade, arm, seed) for seed in arm.seeds] for arm in arms)

    def rescored(self, runs: list[Run], *settings: Constants, draw: int = 0) -> list[list[Run]]:
        """The same checkpoints under each setting. Each `draw` evaluates under another seed."""
        return self._all([partial(self._rescore, r, s, draw) for r in runs] for s in settings)

    def _all(self, groups: Iterable[list[Callable[[], Run]]]) -> list[list[Run]]:
        started = [[self.pool.submit(job) for job in group] for group in groups]
        return [[future.result() for future in group] for group in started]

    def _grade(self, arm: Arm, seed: int) -> Run:
        recipe = Path(__file__).with_name("recipes") / f"{arm.dataset}.toml"
        grade = partial(
            lab.grade,
            arm.baseline,
            recipe if recipe.exists() else arm.dataset,
            seconds=arm.seconds,
            steps=arm.steps,
            constants=arm.constants,
            no_checks=not arm.checks,
            keep=bool(arm.steps),
            trace=bool(arm.steps),
        )
        budget = arm.steps or f"{arm.seconds:g}s"
        return self._once(grade, f"{arm.baseline} {arm.dataset} {budget}", arm.constants, seed)

    def _rescore(self, run: Run, constants: Constants, draw: int) -> Run:
        rescore = partial(lab.rescore, run, constants=constants, trace=False)
        return self._once(rescore, f"run {run.id}", constants, run.seed + 1000 * draw)

    def _once(self, job: Callable[..., Run], name: str, constants: Constants, seed: int) -> Run:
        label = " ".join([name, *(f"{key}={value}" for key, value in constants.items())])
        for run in lab.runs(label=label, seed=seed, status="scored") if self.resume else ():
            if result(run).device == self.device:
                return run
        run = job(seed=seed, label=label, device=self.device, threads=1)
        print(f"{label}, seed {seed}: {run.error or run.accuracy}", flush=True)
        return run


def result(run: Run) -> Result:
    assert isinstance(run.result, Result)
    return run.result


def spread(values: Iterable[float], scale: float = 100, digits: int = 1) -> str:
    """The mean, and the range where the seeds differ."""
    found = [scale * value for value in values]
    mean, low, high = (f"{f(found):z.{digits}f}" for f in (fmean, min, max))
    return mean if low == high else f"{mean} ({low} to {high})"


def accuracies(runs: list[Run], *splits: str) -> list[str]:
    return [spread(run.rows[split].right.mean() for run in runs) for split in splits]


def with_interval(runs: list[Run]) -> str:
    summary = lab.summarise(runs)
    if summary.unscored or summary.accuracy is None or summary.interval is None:
        return next(f"`{run.error or run.status}`" for run in runs if run.status != "scored")
    low, high = summary.interval
    return f"{100 * summary.accuracy:.1f} ({100 * low:.1f} to {100 * high:.1f})"


def markdown(table: Table) -> str:
    head, *body = table
    return "".join(f"| {' | '.join(row)} |\n" for row in [head, ["---"] * len(head), *body])


def publish(name: str, table: Table, docs: Path = DOCS) -> None:
    """Replaces the table that follows the comment with its name."""
    marked = re.compile(rf"(<!-- table: {name} -->\n)(\|.*\n)*")
    (page,) = (page for page in docs.glob("*.md") if marked.search(page.read_text()))
    page.write_text(marked.sub(lambda found: found[1] + markdown(table), page.read_text()))
