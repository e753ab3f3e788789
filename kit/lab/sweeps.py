"""Grades a file over constants, datasets and seeds, by a grid or by a search.

The ledger is a sweep's only state. A sweep's id is a hash of everything that its trials have in
common, so repeating the command finds the finished trials, even with a wider grid or more trials.

The unmodified file is checked once, and the trials share that check. A constant can change what is
legal, so the winner is checked again before it is written.
"""

import hashlib
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from kit.errors import UsageError
from kit.jobs.worker import Worker
from kit.judge.grade import require_isolation
from kit.judge.job import DEFAULT_SEED, Job
from kit.judge.launch import Host
from kit.judge.result import Check
from kit.lab import inputs, records
from kit.lab.constants import literal
from kit.lab.entries import Comparison, Summary, compare, grouped, summarise
from kit.lab.grading import Data, located, with_constants
from kit.lab.objectives import MedianRule, Objective
from kit.lab.ranges import Range
from kit.lab.recording import Plan
from kit.lab.records import Run
from kit.lab.sweep_runs import CheckFailedError, SweepRuns
from kit.lab.trials import Trial
from kit.lab.workers import WorkerPool, local_pool, ray_pool
from kit.protocol import DeviceType

if TYPE_CHECKING:
    from kit.lab.search import Search, Space

MAX_TRIALS = 10_000
SEARCH_POINTS = 6  # the default number of validation points in a search
Watcher = Callable[[int, int, Run | None], None]  # trials done, total trials, and the latest run
Setting = dict[str, object]
_Here = tuple[DeviceType | None, Host]


class Standing(BaseModel):
    constants: dict[str, str]  # as source text
    accuracy: float | None  # the mean over datasets and seeds; None unless every trial was scored
    value: float | None = None  # the objective's mean over the same trials
    stopped_early: bool = False
    datasets: list[Summary]
    check: Check | None = None  # the check of this setting's source, if it was a candidate to win


class Sweep(BaseModel):
    id: str
    objective: str = "score"
    # The check of the unmodified file; unless it passed, nothing was run.
    check: Check | None = None
    resumed: int = 0  # trials that the ledger already held
    standings: list[Standing] = []  # the best first
    winner: Standing | None = None
    leads: list[Comparison] = []  # the winner's score against the runner-up's, on each dataset
    output: Path | None = None


def sweep(
    file: str | Path = "model.py",
    constants: Mapping[str, Iterable[object] | Range] | None = None,
    *,
    trials: int | None = None,
    objective: str = "score",
    validate: int | None = None,
    datasets: Data | Sequence[Data] = "easy",
    seeds: int = 1,
    seed: int = DEFAULT_SEED,
    seconds: float | None = None,
    steps: int | None = None,
    device: str = "auto",
    jobs: int | None = None,
    ray: str | None = None,
    threads: int | None = None,
    no_checks: bool = False,
    no_sandbox: bool = False,
    keep: bool = False,
    trace: bool = False,
    label: str = "",
    fresh: bool = False,
    output: str | Path | None = None,
    key: str | None = None,
    key_file: Path | None = None,
    reveal: bool = False,
    on_trial: Watcher = lambda *_: None,
) -> Sweep:
    """Runs a sweep, as `kit sweep` does. The winning file is written only if `output` is given."""
    name, source = inputs.read_source(str(file))
    if path := Path(output) if output else None:
        inputs.require_safe_to_write(path)
        if path.exists() and Path(name).exists() and path.samefile(name):
            raise UsageError("a sweep never writes over its own file; choose another --output")
    named = [datasets] if isinstance(datasets, Data) else datasets
    found = {d.digest: (d, place) for d, place in (located(n, key, key_file) for n in named)}
    inputs.require_whole(seeds=seeds, seed=seed, trials=trials, validate=validate)
    grid = _grid(space := _space(constants or {}), len(found) * seeds, trials)
    goal = Objective.parse(objective, (data for data, _ in found.values()))
    if validate is None:
        validate = SEARCH_POINTS if trials else 0
    validate = max(validate, 1) if goal.kind == "loss" else validate
    if trials:
        from kit.lab import search
    if ray and no_sandbox:
        raise UsageError("a Ray node never grades without a sandbox; leave out --no-sandbox")
    here = None if ray else inputs.this_host(device, source, no_sandbox)
    pool = _pool(ray, device, jobs, steps, here)
    shared: dict[str, Any] = {"source": source, "seconds": seconds, "steps": steps}
    shared |= {"device": pool.device, "threads": threads, "no_checks": no_checks}
    shared |= {"validate": validate} if validate else {}
    # In a search, these decide which trials are run and which are stopped.
    searched = [space, goal, seed, next(iter(found))] if trials else []
    identity = _identity([shared, keep, trace, label, *searched], pool.workers)
    swept = Sweep(id=identity, objective=objective)
    bases = []
    for data, place in found.values():
        if data.tier.secret and (trials or objective != "score"):
            raise UsageError("--trials and --objective are not available on secret data")
        trial = Trial(job=Job(dataset=data, **shared), keep=keep, trace=trace, reveal=reveal)
        if not trial.open:
            raise UsageError(f"{data.name} is secret: sweep on hard-practice, or pass --reveal")
        if here:
            require_isolation(trial.job, here[1])
        bases.append(
            Plan(
                trial=trial,
                file=inputs.recorded_name(file),
                place=place,
                label=label,
                sweep=swept.id,
            )
        )
    earlier = [] if fresh else records.runs(sweep=swept.id)[::-1]
    unshared = partial(_pool, ray, device, None, steps, here)
    tally = _Tally(goal, on_trial, (trials or len(grid)) * len(bases) * seeds)
    with closing(SweepRuns(pool, unshared, bases[0].trial.job, earlier, tally.add)) as runs:

        def plans_of(setting: Setting) -> list[Plan]:
            row = [with_constants(base, setting) for base in bases]
            return [plan.with_job(seed=s) for s in range(seed, seed + seeds) for plan in row]

        tried = list({repr(run.constants): run.constants for run in earlier}.values())[:trials]
        settings = [plans_of(setting) for setting in (tried if trials else grid)]
        swept.resumed = tally.resume([list(filter(None, map(runs.get, own))) for own in settings])
        try:
            if trials:
                settings = _search(search.Search(space, trials, seed, tried), plans_of, runs, goal)
            else:  # seed by seed, so that an interrupted sweep has tried every setting
                runs.run([plan for together in zip(*settings, strict=True) for plan in together])
        except CheckFailedError:
            return swept
        finally:
            swept.check = runs.checked
        ranked = [(_standing(own, runs, goal), own[0].trial.job) for own in settings]
        ranked.sort(key=lambda r: math.inf if r[0].value is None else -goal.sign * r[0].value)
        swept.standings = [standing for standing, _ in ranked]
        won = _pick_winner(swept, ranked, runs)
    if won and path:
        inputs.require_safe_to_write(path)
        path.write_bytes(won)
        swept.output = path
    return swept


class _Tally:
    """Counts a sweep's trials for its watcher."""

    def __init__(self, goal: Objective, watcher: Watcher, total: int) -> None:
        self.goal, self.watcher, self.total = goal, watcher, total
        self.done, self.measured = 0, False

    def resume(self, found: list[list[Run]]) -> int:
        self.done = sum(map(len, found))
        self.measured = any(self.goal.value(run) is not None for own in found for run in own)
        self.watcher(self.done, self.total, None)
        return self.done

    def add(self, run: Run) -> None:
        self.done += 1
        self.watcher(self.done, self.total, run)
        self.measured = self.measured or self.goal.value(run) is not None
        if run.status == "scored" and self.goal.kind in ("min", "max") and not self.measured:
            logged = ", ".join(run.metrics) or "nothing"
            raise UsageError(f"run {run.id} logged no {self.goal.name}; it logged {logged}")


def _search(
    study: "Search", plans_of: Callable[[Setting], list[Plan]], runs: SweepRuns, goal: Objective
) -> list[list[Plan]]:
    """Runs the search, and returns the trials of each setting that it tried.

    Each round tries one setting for each worker. A setting's first trial may be stopped early, and
    its other seeds and datasets are run only if that trial is scored.
    """
    tried: list[list[Plan]] = []
    while asked := study.ask(len(runs.pool.workers)):
        batch = list(map(plans_of, asked))
        finished = list(filter(None, (runs.get(own[0]) for own in tried)))
        rule = MedianRule.of(goal, finished, batch[0][0].trial.job.validate)
        runs.run([own[0].with_job(stop_rule=rule) for own in batch])
        firsts = list(filter(None, (runs.get(own[0]) for own in batch)))
        going_on = (own for own, first in zip(batch, firsts, strict=True) if not first.error)
        runs.run([plan for own in going_on for plan in own])
        for setting, own, first in zip(asked, batch, firsts, strict=True):
            standing = _standing(own, runs, goal)
            curve = list(map(goal.merit_at, first.validation)) if standing.stopped_early else []
            study.tell(setting, standing.value and goal.sign * standing.value, curve)
        tried += batch
    return tried


def _standing(plans: list[Plan], runs: SweepRuns, goal: Objective) -> Standing:
    found = list(filter(None, map(runs.get, plans)))
    summaries = [summarise(entry) for entry in grouped(found)]
    values = [value for run in found if (value := goal.value(run)) is not None]
    scored = sum(run.status == "scored" for run in found) == len(plans)
    return Standing(
        constants=plans[0].constants,
        accuracy=fmean(summary.accuracy or 0 for summary in summaries) if scored else None,
        value=fmean(values) if len(values) == len(plans) else None,
        stopped_early=found[0].error == "stopped_early",
        datasets=summaries,
    )


def _space(constants: Mapping[str, Iterable[object] | Range]) -> "Space":
    space: dict[str, Range | dict[str, object]] = {}
    for name, values in constants.items():
        if isinstance(values, Range):
            space[name] = values
        elif isinstance(values, str) or not isinstance(values, Iterable):
            raise UsageError(f"give {name} a list of values, or a Range")
        else:
            space[name] = {literal(name, value): value for value in values}
    return space


def _grid(space: "Space", each: int, trials: int | None) -> list[Setting]:
    """Returns every combination of values, or an empty list for a search."""
    lists = [axis.values() for axis in space.values() if not isinstance(axis, Range)]
    if len(lists) < len(space) and not trials:
        raise UsageError("a range needs --trials, which says how many settings to try")
    if trials and not space:
        raise UsageError("--trials needs something to search, such as --set LR=1e-4..1e-1")
    combinations = math.prod(map(len, lists))
    if not 0 < (total := each * (combinations and (trials or combinations))) <= MAX_TRIALS:
        raise UsageError(f"that is {total:,} trials; a sweep may have from 1 to {MAX_TRIALS:,}")
    return [] if trials else [dict(zip(space, values, strict=True)) for values in product(*lists)]


def _pool(
    ray: str | None, device: str, jobs: int | None, steps: int | None, here: _Here | None
) -> WorkerPool:
    if here:
        return local_pool(here[1], device.lower(), here[0], jobs, timed=not steps)
    return ray_pool(str(ray), device.lower(), jobs, timed=not steps)


def _identity(options: object, workers: Sequence[Worker]) -> str:
    text = ascii([options, sorted({ascii(worker.kind) for worker in workers})])
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _pick_winner(swept: Sweep, ranked: list[tuple[Standing, Job]], runs: SweepRuns) -> bytes:
    """Makes the best setting that passes the checks the winner, and returns its source."""
    whole = [pair for pair in ranked if pair[0].value is not None]
    for place, (standing, job) in enumerate(whole, 1):
        if not job.no_checks:
            standing.check = runs.check(job)
            if standing.check.status != "passed":
                continue
        swept.winner = standing
        for next_best, _ in whole[place : place + 1] if swept.objective == "score" else ():
            pairs = zip(next_best.datasets, standing.datasets, strict=True)
            swept.leads = [compare(behind.runs, ahead.runs) for behind, ahead in pairs]
        return job.source
    return b""
