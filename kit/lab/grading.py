"""Grades or rescores a file, and records the run. Threads and processes may call these at once."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from kit.data import catalog
from kit.data.dataset import Dataset
from kit.errors import UsageError
from kit.judge.job import DEFAULT_SEED, Job
from kit.judge.launch import Host
from kit.judge.rescore import SavedCheckpoint
from kit.judge.result import Result
from kit.lab import inputs, ledger, records
from kit.lab.constants import Constants, literal
from kit.lab.entries import single
from kit.lab.kept import earlier_weights
from kit.lab.recording import Plan, record
from kit.lab.records import DatasetLocation, Run
from kit.lab.trials import Listener, Trial, TrialOutcome, perform

Data = str | Path | Dataset


def dataset(name: str | Path, *, key: str | None = None, key_file: Path | None = None) -> Dataset:
    """Loads a dataset from a bundled name, a recipe file or a folder in the official format."""
    return catalog.load(str(name), key=key, key_file=key_file)


def grade(
    file: str | Path = "model.py",
    dataset: Data = "easy",
    *,
    seconds: float | None = None,
    steps: int | None = None,
    seed: int = DEFAULT_SEED,
    device: str = "auto",
    threads: int | None = None,
    no_checks: bool = False,
    no_sandbox: bool = False,
    check_seed: int | None = None,
    constants: Mapping[str, object] | None = None,
    validate: int = 0,
    start_from: Run | int | str | None = None,
    keep: bool = False,
    trace: bool = True,
    label: str = "",
    key: str | None = None,
    key_file: Path | None = None,
    reveal: bool = False,
    on_event: Listener = lambda _: None,
) -> Run:
    """Checks, trains and scores a file, and records the run, as `kit grade` does.

    If the file fails, the run's result says why. Wrong usage raises UsageError.
    """
    if not isinstance(file, str | PathLike):
        raise UsageError("give a file or source text; `lab.debug` trains a Submission object")
    _, source = inputs.read_source(str(file))
    earlier = None if start_from is None else single(start_from)
    device_type, host = inputs.this_host(device, source, no_sandbox)
    data, place = located(dataset, key, key_file)
    job = Job(
        source=source,
        dataset=data,
        seconds=seconds,
        steps=steps,
        seed=seed,
        device=device_type,
        threads=threads,
        no_checks=no_checks,
        check_seed=check_seed,
        validate=validate,
        start_from=earlier_weights(earlier, no_sandbox) if earlier else None,
    )
    trial = Trial(job=job, keep=keep, trace=trace, reveal=reveal)
    plan = Plan(trial=trial, file=inputs.recorded_name(file), place=place, label=label)
    return run_here(with_constants(plan, constants or {}), host, on_event)


def rescore(
    run: Run | int | str,
    dataset: Data | None = None,
    *,
    constants: Mapping[str, object] | None = None,
    seed: int | None = None,
    device: str = "auto",
    threads: int | None = None,
    no_sandbox: bool = False,
    trace: bool = True,
    label: str = "",
    key: str | None = None,
    key_file: Path | None = None,
    reveal: bool = False,
    on_event: Listener = lambda _: None,
) -> Run:
    """Scores a kept checkpoint again. The dataset, constants and seed default to `run`'s."""
    run = single(run)
    trained = records.run(run.parent) if run.parent else run
    checkpoint = trained.read_checkpoint()
    result, info = trained.result, trained.setting.info
    assert isinstance(result, Result) and info and result.device
    device = result.device if device.lower() == "auto" else device
    device_type, host = inputs.this_host(device, run.source, no_sandbox)
    if device_type != result.device:
        raise UsageError(
            f"the checkpoint was made on {result.device}, and can be scored only there"
        )
    if dataset is None and key is None and key_file is None:
        data, place = _dataset_of(run)
    else:
        data, place = located(dataset or run.setting.place.given, key, key_file)
    job = Job(
        source=run.source,
        dataset=data,
        seconds=trained.seconds,
        steps=trained.steps,
        seed=run.seed if seed is None else seed,
        device=device_type,
        threads=run.setting.threads if threads is None else threads,
        no_checks=True,
    )
    plan = Plan(
        trial=Trial(job=job, trace=trace, reveal=reveal),
        file=run.file,
        place=place,
        label=label,
        constants={name: literal(name, value) for name, value in run.constants.items()},
        parent=trained.id,
    )
    plan = with_constants(plan, constants or {})
    before, after = (Constants(s).texts() for s in (trained.source, plan.trial.job.source))
    saved = SavedCheckpoint(
        checkpoint=checkpoint,
        source=trained.source,
        info=info,
        result=result,
        changed=[name for name in after if after[name] != before[name]],
    )

    def noting(trial: Trial) -> TrialOutcome:
        outcome = perform(trial, host, on_event)
        if saved.changed and data.digest == trained.digest and _repeats(outcome, trained):
            assert isinstance(outcome.result, Result)
            outcome.result.notes.append(f"Every answer is the same as in run {trained.id}.")
        if trained.dataset == f"{data.name}-v1" and isinstance(outcome.result, Result):
            outcome.result.notes.append(
                f"Run {trained.id} trained on {trained.dataset}; {data.name} has other rows now."
            )
        return outcome

    return record(replace(plan, trial=replace(plan.trial, saved=saved)), noting)


def run_here(plan: Plan, host: Host, listener: Listener) -> Run:
    return record(plan, lambda trial: perform(trial, host, listener))


def with_constants(plan: Plan, constants: Mapping[str, object]) -> Plan:
    if not constants:
        return plan
    source = Constants(plan.trial.job.source).rewritten(constants)
    texts = {name: literal(name, value) for name, value in constants.items()}
    return replace(plan.with_job(source=source), constants=plan.constants | texts)


def located(data: Data, key: str | None, key_file: Path | None) -> tuple[Dataset, DatasetLocation]:
    """Loads the dataset if it is given by name, and returns it with its location."""
    if isinstance(data, Dataset):
        return data, DatasetLocation(given=str(data.folder or data.name))
    return dataset(data, key=key, key_file=key_file), location_of(str(data), key, key_file)


def location_of(given: str, key: str | None, key_file: Path | None) -> DatasetLocation:
    """Returns a location from which the dataset can be loaded again, from any working directory."""
    if given.lower() not in catalog.bundled():
        given = ledger.storable(str(Path(given).expanduser().absolute()))
    return DatasetLocation(given=given, key=key, key_file=key_file and Path(key_file).absolute())


def _repeats(outcome: TrialOutcome, run: Run) -> bool:
    return all(
        np.array_equal(outcome.arrays.get(f"{split}.predicted", ()), rows.predicted.ids)
        for split, rows in run.rows.items()
    )


def _dataset_of(run: Run) -> tuple[Dataset, DatasetLocation]:
    place = run.setting.place
    data = dataset(place.given, key=place.key, key_file=place.key_file)
    if run.digest not in (None, data.digest):
        raise UsageError(f"{place.given} no longer gives run {run.id}'s rows; name a dataset")
    return data, place
