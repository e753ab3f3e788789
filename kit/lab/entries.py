"""Groups runs into entries, summarises an entry, and compares two.

An entry is all the runs of one source on one dataset and budget, with any number of seeds.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from statistics import fmean, stdev

import numpy as np
from pydantic import BaseModel

from kit.errors import UsageError
from kit.judge.result import Result
from kit.lab import noise, records
from kit.lab.noise import Interval
from kit.lab.records import Run
from kit.rows import Array

Choice = Run | int | str | Iterable[Run | int]  # a str is "7", "3-5,9", "last" or a label


class Summary(BaseModel):
    name: str
    dataset: str
    runs: list[int]
    seeds: list[int]  # the seeds that were scored; the figures cover only these
    unscored: list[int]  # run ids
    in_review: list[int]  # ids of the runs that an organiser would have to review
    accuracy: float | None = None
    deviation: float | None = None  # the standard deviation between seeds
    seed_interval: Interval | None = None  # allows for seed noise only
    interval: Interval | None = None  # allows for seed noise and row noise
    splits: dict[str, float] = {}


class Difference(BaseModel):
    first: float
    second: float
    difference: float  # the second's accuracy minus the first's
    interval: Interval


class Comparison(Difference):
    names: tuple[str, str]
    dataset: str
    seeds: list[int]
    exceeds_noise: bool | None  # None if it exceeds row noise, but there is only one seed
    conclusion: str
    splits: dict[str, Difference]
    notes: list[str]


def chosen(choice: Choice) -> list[Run]:
    """Returns the runs that the user named, by ids, a label or "last"."""
    if isinstance(choice, Run | int):
        choice = [choice]
    if not isinstance(choice, str):
        return [run if isinstance(run, Run) else records.run(run) for run in choice]
    if re.fullmatch(r"[0-9]{1,18}(-[0-9]{1,18})?(,[0-9]{1,18}(-[0-9]{1,18})?)*", choice):
        return [run for span in choice.split(",") for run in _between(span)]
    found = records.runs(limit=1) if choice.lower() == "last" else records.runs(label=choice)
    if not found:
        what = "is recorded yet" if choice.lower() == "last" else f"has the id or label {choice}"
        raise UsageError(f"no run {what}; see `kit runs`")
    return grouped(found)[0]  # the newest entry, since a label may be reused for another file


def single(choice: Choice) -> Run:
    """Returns the one run that the user named. Raises UsageError if they named several."""
    found = chosen(choice)
    if len(found) != 1:
        raise UsageError(f"that names runs {spans(run.id for run in found)}; give one id")
    return found[0]


def grouped(runs: Iterable[Run]) -> list[list[Run]]:
    """Groups runs into entries, each sorted by seed. For each seed, the newest finished run is
    kept.
    """
    entries: dict[object, list[Run]] = {}
    for run in runs:
        origin = records.run(run.parent) if run.parent else None
        key = run.sha256, _rows_of(run), run.seconds, run.steps, run.started_from
        trained = origin and (origin.sha256, origin.digest, origin.started_from)
        entries.setdefault((key, trained), []).append(run)
    ordered = (
        sorted(entry, key=lambda run: (run.seed, run.status != "unfinished", run.id))
        for entry in entries.values()
    )
    return [list({run.seed: run for run in entry}.values()) for entry in ordered]


def spans(numbers: Iterable[int]) -> str:
    """Formats numbers as ranges that `chosen` can parse, such as 3-5,9."""
    found: list[list[int]] = []
    for number in sorted(numbers):
        if found and found[-1][-1] == number - 1:
            found[-1][1:] = [number]
        else:
            found.append([number])
    return ",".join("-".join(map(str, span)) for span in found)


def summarise(choice: Choice) -> Summary:
    """Returns an entry's mean accuracy over seeds, with its 95% intervals."""
    runs = _one(choice)
    scored = [run for run in runs if run.status == "scored"]
    summary = Summary(
        name=runs[0].name,
        dataset=runs[0].dataset,
        runs=[run.id for run in runs],
        seeds=[run.seed for run in scored],
        unscored=[run.id for run in runs if run.status != "scored"],
        in_review=[run.id for run in scored if run.verdict == "review"],
    )
    if accuracies := [run.accuracy or 0 for run in scored]:
        summary.accuracy = fmean(accuracies)
        if len(scored) > 1:
            summary.deviation = stdev(accuracies)
            summary.seed_interval = noise.around(summary.accuracy, noise.seed_margin(accuracies))
        if splits := rights(scored):
            summary.interval = noise.accuracy_interval(list(splits.values()))
            summary.splits = {name: float(right.mean()) for name, right in splits.items()}
    return summary


def compare(first: Choice, second: Choice) -> Comparison:
    """Compares two entries, paired on the same rows and on the seeds for which both were scored."""
    entries = _one(first), _one(second)
    heads = entries[0][0], entries[1][0]
    if not all(run.digest for run in heads):
        raise UsageError("a secret dataset gives no rows to pair; try hard-practice")
    if heads[0].digest != heads[1].digest:
        raise UsageError(
            f"runs {heads[0].id} ({heads[0].dataset}) and {heads[1].id} ({heads[1].dataset}) were "
            "scored on different rows, so they cannot be paired"
        )
    scored = [{run.seed for run in entry if run.status == "scored"} for entry in entries]
    if not (seeds := sorted(scored[0] & scored[1])):
        listed = " and ".join(spans(own) or "none" for own in scored)
        raise UsageError(f"no seed was scored for both: their seeds are {listed}")
    paired = [[run for run in entry if run.seed in seeds] for entry in entries]
    a, b = map(rights, paired)

    def over(splits: Sequence[str]) -> Difference:
        means = [fmean(side[split].mean() for split in splits) for side in (a, b)]
        changes = [b[split].astype(np.int8) - a[split] for split in splits]
        interval = noise.difference_interval(changes)
        return Difference(
            first=means[0], second=means[1], difference=means[1] - means[0], interval=interval
        )

    whole = over(list(a))
    exceeds, conclusion = _conclude(whole, len(seeds))
    return Comparison(
        **whole.model_dump(),
        names=(heads[0].name, heads[1].name),
        dataset=heads[0].dataset,
        seeds=seeds,
        exceeds_noise=exceeds,
        conclusion=conclusion,
        splits={split: over([split]) for split in a},
        notes=_caveats([*entries[0], *entries[1]], paired),
    )


def rights(runs: Sequence[Run]) -> dict[str, Array]:
    """Returns a [seeds, rows] array for each scored split, True where the answer was right.

    The result is empty on a secret tier.
    """
    result = runs[0].result
    splits = result.splits if isinstance(result, Result) else {}
    return {split: np.stack([run.rows[split].right for run in runs]) for split in splits}


def _between(span: str) -> Iterator[Run]:
    ends = sorted(records.run(int(end)).id for end in span.split("-"))
    for number in range(ends[0], ends[-1] + 1):
        with suppress(UsageError):  # a refused request leaves a gap in the ids
            yield records.run(number)


def _rows_of(run: Run) -> str:
    return run.digest or run.setting.place.model_dump_json()


def _one(choice: Choice) -> list[Run]:
    entries = grouped(chosen(choice))
    if len(entries) != 1:
        listed = "; ".join(spans(run.id for run in entry) for entry in entries[:10]) or "none"
        raise UsageError(
            f"name runs of one source, dataset and budget. These form groups: {listed}"
        )
    return entries[0]


def _conclude(whole: Difference, seeds: int) -> tuple[bool | None, str]:
    if whole.interval[0] <= 0 <= whole.interval[1]:
        return False, "The difference is within the noise."
    better = "second" if whole.difference > 0 else "first"
    if seeds == 1:
        return None, (
            f"The {better} is ahead by more than the noise of rows. "
            "One seed cannot show the noise of seeds: run both with --seeds 3 or more."
        )
    return True, f"The {better} is better, by more than the noise of seeds and rows."


def _caveats(named: list[Run], paired: list[list[Run]]) -> list[str]:
    used, notes = [*paired[0], *paired[1]], []
    if left := {run.id for run in named} - {run.id for run in used}:
        notes.append(f"Left out, as their seeds were not scored for both: runs {spans(left)}.")
    if len({(run.seconds, run.steps) for run in used}) > 1:
        notes.append("The two had different budgets.")
    elif used[0].seconds and len({run.device for run in used}) > 1:
        notes.append("The runs were timed on different devices.")
    if any(len({run.parent or run.id for run in entry}) < len(entry) for entry in paired):
        notes.append("Some seeds share a checkpoint, so they vary evaluation and not training.")
    if earlier := {run.started_from for run in used if run.started_from}:
        notes.append(f"Not all trained from scratch: some started from runs {spans(earlier)}.")
    return notes
