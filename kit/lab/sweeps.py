"""Grades a file over a grid of constants, datasets and seeds.

The ledger is the sweep's only state. A sweep's id stands for all that its trials have in common, so
the same command finds its finished trials again, and so does one with a wider grid.

The file is checked once, as written, and the trials share that check. A constant can change what
is legal, so the winner is checked as itself before it is written.
"""

import hashlib
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from itertools import count, product
from pathlib import Path
from statistics import fmean
from typing import Any

from pydantic import BaseModel

from kit.errors import UsageError
from kit.jobs.worker import Worker
from kit.judge.check import check
from kit.judge.grade import require_isolation
from kit.judge.job import DEFAULT_SEED, Job
from kit.judge.launch import Host
from kit.judge.result import Check, Error
from kit.lab import inputs, records
from kit.lab.constants import literal
from kit.lab.entries import Comparison, Summary, compare, summarise
from kit.lab.grading import Data, located, varied
from kit.lab.recording import Plan
from kit.lab.records import Run
from kit.lab.trials import Trial
from kit.lab.workers import Team, local_team, ray_team, run_all
from kit.protocol import DeviceType

MAX_TRIALS = 10_000
Watcher = Callable[[int, int, Run | None], None]  # trials done, trials in all, and the latest
_TrialKey = tuple[str, str | None, int]  # the hashes of its source and its dataset, and its seed
_Here = tuple[DeviceType | None, Host]


class Standing(BaseModel):
    constants: dict[str, str]  # as source text
    accuracy: float | None  # the mean over datasets and seeds; None unless every trial was scored
    datasets: list[Summary]
    check: Check | None = None  # of this very source, if it came up to be the winner


class Sweep(BaseModel):
    id: str
    check: Check | None = None  # of the file as written. Unless it passed, nothing was run
    resumed: int = 0  # trials that the ledger already held
    standings: list[Standing] = []  # the best first
    winner: Standing | None = None
    leads: list[Comparison] = []  # of the winner over the next, on each dataset
    output: Path | None = None


def sweep(
    file: str | Path = "model.py",
    constants: Mapping[str, Iterable[object]] | None = None,
    *,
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
    """`kit sweep`. The winner is written only if `output` is given."""
    name, source = inputs.read_source(str(file))
    if path := Path(output) if output else None:
        inputs.require_free(path)
        if path.exists() and Path(name).exists() and path.samefile(name):
            raise UsageError("a sweep never writes over its own file; choose another --output")
    named = [datasets] if isinstance(datasets, Data) else datasets
    found = {d.digest: (d, place) for d, place in (located(n, key, key_file) for n in named)}
    inputs.require_whole(seeds=seeds, seed=seed)
    settings = _grid(constants or {}, len(found) * seeds)
    if ray and no_sandbox:
        raise UsageError("a Ray node never grades without a sandbox; leave out --no-sandbox")
    here = None if ray else inputs.this_host(device, source, no_sandbox)
    team = _team(ray, device, jobs, steps, here)
    shared: dict[str, Any] = {"source": source, "seconds": seconds, "steps": steps}
    shared |= {"device": team.device, "threads": threads, "no_checks": no_checks}
    swept = Sweep(id=_identity([shared, keep, trace, label], team.workers))
    bases = []
    for data, place in found.values():
        trial = Trial(job=Job(dataset=data, **shared), keep=keep, trace=trace, reveal=reveal)
        if not trial.open:
            raise UsageError(f"{data.name} is secret: sweep on hard-practice, or pass --reveal")
        if here:
            require_isolation(trial.job, here[1])
        bases.append(
            Plan(trial=trial, file=inputs.called(file), place=place, label=label, sweep=swept.id)
        )
    grid = [[varied(base, setting) for base in bases] for setting in settings]
    # Seed by seed, so that a sweep cut short has tried every setting.
    plans = [p.with_job(seed=s) for s in range(seed, seed + seeds) for row in grid for p in row]

    def crowded_out(run: Run) -> bool:
        return team.shares_gpus and run.error == "memory_limit"

    earlier = [] if fresh else reversed(records.runs(sweep=swept.id))
    done = {_trial_of(run): run for run in earlier if _is_settled(run) and not crowded_out(run)}
    left = [plan for plan in plans if _trial_of(plan) not in done]
    swept.resumed = len(plans) - len(left)
    on_trial(swept.resumed, len(plans), None)
    counts = count(swept.resumed + 1)
    with ExitStack() as stack:
        stack.enter_context(closing(team))
        if left and not no_checks:
            swept.check = _check(team.workers[0], bases[0].trial.job)
            if swept.check.status != "passed":
                return swept
            left = [plan.with_job(checked=_lent(swept.check)) for plan in left]
        while left:
            for run in stack.enter_context(closing(run_all(left, team.workers))):
                if not crowded_out(run):
                    done[_trial_of(run)] = run
                    on_trial(next(counts), len(plans), run)
            if left := [plan for plan in left if _trial_of(plan) not in done]:
                team.close()  # these trials run again, each with a GPU to itself
                team = stack.enter_context(closing(_team(ray, device, None, steps, here)))
        ranked = _rank(grid, range(seed, seed + seeds), done)
        swept.standings = [standing for standing, _ in ranked]
        won = _crown(swept, ranked, source, team.workers[0])
    if won and path:
        inputs.require_free(path)
        path.write_bytes(won)
        swept.output = path
    return swept


def _rank(
    grid: list[list[Plan]], seeds: range, done: Mapping[_TrialKey, Run]
) -> list[tuple[Standing, Job]]:
    """Returns each setting's standing and job, the best first."""
    ranked = []
    for row in grid:
        trials = [[p.with_job(seed=s) for s in seeds] for p in row]
        summaries = [summarise([done[_trial_of(p)] for p in entry]) for entry in trials]
        whole = not any(summary.unscored for summary in summaries)
        accuracy = fmean(summary.accuracy or 0 for summary in summaries) if whole else None
        standing = Standing(constants=row[0].constants, accuracy=accuracy, datasets=summaries)
        ranked.append((standing, row[0].trial.job))
    ranked.sort(key=lambda pair: math.inf if pair[0].accuracy is None else -pair[0].accuracy)
    return ranked


def _grid(constants: Mapping[str, Iterable[object]], each: int) -> list[dict[str, object]]:
    axes = {}
    for name, values in constants.items():
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise UsageError(f"give {name} a list of values")
        axes[name] = {literal(name, value): value for value in values}.values()
    if not 0 < (total := each * math.prod(map(len, axes.values()))) <= MAX_TRIALS:
        raise UsageError(f"that is {total:,} trials; a sweep may have from 1 to {MAX_TRIALS:,}")
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def _team(
    ray: str | None, device: str, jobs: int | None, steps: int | None, here: _Here | None
) -> Team:
    if here:
        return local_team(here[1], device.lower(), here[0], jobs, timed=not steps)
    return ray_team(str(ray), device.lower(), jobs, timed=not steps)


def _check(worker: Worker, job: Job) -> Check:
    return worker.run(check, job)


def _identity(options: object, workers: Sequence[Worker]) -> str:
    text = ascii([options, sorted({ascii(worker.kind) for worker in workers})])
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _trial_of(known: Plan | Run) -> _TrialKey:
    if isinstance(known, Run):
        return known.sha256, known.digest, known.seed
    return known.sha256, known.trial.job.dataset.digest, known.trial.job.seed


def _is_settled(run: Run) -> bool:
    """Whether the trial has an outcome that is its file's own. Any other is run again."""
    error = run.result.error if run.error else None
    return run.status != "unfinished" and not (
        isinstance(error, Error) and error.blames_the_machine
    )


def _lent(checked: Check) -> Check:
    """Without what it measured, which other constants would change."""
    return checked.model_copy(update={"parameters": None, "projection": None, "notes": []})


def _crown(
    swept: Sweep, ranked: list[tuple[Standing, Job]], source: bytes, worker: Worker
) -> bytes:
    """Makes a winner of the best that passes the checks, and returns its source."""
    whole = [pair for pair in ranked if pair[0].accuracy is not None]
    for place, (standing, job) in enumerate(whole, 1):
        if not job.no_checks:
            standing.check = (job.source == source and swept.check) or _check(worker, job)
            if standing.check.status != "passed":
                continue
        swept.winner = standing
        for next_best, _ in whole[place : place + 1]:
            pairs = zip(next_best.datasets, standing.datasets, strict=True)
            swept.leads = [compare(behind.runs, ahead.runs) for behind, ahead in pairs]
        return job.source
    return b""
