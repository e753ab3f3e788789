"""Records a trial in the ledger: its settings before it starts, and its outcome when it ends."""

import hashlib
import json
import os
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Self

from kit.errors import UsageError
from kit.judge.details import questions
from kit.judge.result import Result
from kit.lab import inputs, ledger, records
from kit.lab.records import DatasetLocation, Run, RunSetting, pack
from kit.lab.trials import Trial, TrialOutcome

MAX_LABEL = 200


@dataclass(frozen=True, kw_only=True)
class Plan:
    """A trial, and the details under which the ledger records it."""

    trial: Trial
    file: str
    place: DatasetLocation
    label: str = ""
    constants: dict[str, str] = field(default_factory=dict)  # as source text
    sweep: str | None = None
    parent: int | None = None

    def __post_init__(self) -> None:
        job = self.trial.job
        inputs.require_budget(job.seconds, job.steps)
        inputs.require_whole(
            steps=job.steps, seed=job.seed, threads=job.threads, validate=job.validate
        )
        if len(self.label) > MAX_LABEL:
            raise UsageError(f"a label may have {MAX_LABEL} characters at most")
        if self.trial.keep and not self.trial.open:
            raise UsageError("a checkpoint can hold a secret dataset's rows: --keep needs --reveal")

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.trial.job.source).hexdigest()

    def with_job(self, **changes: Any) -> Self:
        return replace(self, trial=replace(self.trial, job=replace(self.trial.job, **changes)))


def record(plan: Plan, perform: Callable[[Trial], TrialOutcome]) -> Run:
    """Runs the plan's trial with `perform`, and returns the run as the ledger recorded it."""
    job = plan.trial.job
    info = job.dataset.info if plan.trial.open else None
    setting = RunSetting(place=plan.place, info=info, threads=job.threads)
    number = _begin(plan, setting)
    try:
        outcome = perform(plan.trial)
    except UsageError:  # the request was invalid, so remove its record
        with ledger.connection(writing=True) as db:
            db.execute("DELETE FROM details WHERE run = ?", (number,))
            db.execute("DELETE FROM runs WHERE id = ?", (number,))
        raise
    setting.machine = outcome.machine
    if outcome.checkpoint:
        setting.checkpoint_sha256 = hashlib.sha256(outcome.checkpoint).hexdigest()
    try:
        _finish(number, plan, setting, outcome)
    except OSError as error:
        accuracy = outcome.result.accuracy
        ending = outcome.result.status + ("" if accuracy is None else f" {accuracy:.2%}")
        raise OSError(f"run {number} ended ({ending}) but is not recorded: {error}") from None
    if outcome.checkpoint:  # written last, so that a full disk loses only the checkpoint
        _keep(number, outcome.checkpoint)
    return records.run(number)


def _begin(plan: Plan, setting: RunSetting) -> int:
    job = plan.trial.job
    row = {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "label": ledger.storable(plan.label),
        "file": ledger.storable(plan.file),
        "sha256": plan.sha256,
        "constants": json.dumps(plan.constants),
        "dataset": ledger.storable(job.dataset.name),
        "digest": job.dataset.digest if plan.trial.open else None,
        "seed": job.seed,
        "seconds": None if job.steps else job.train_seconds,
        "steps": job.steps,
        "sweep": plan.sweep,
        "parent": plan.parent,
        "started_from": job.start_from and job.start_from.run,
        "status": "unfinished",
    }
    with ledger.connection(writing=True) as db:
        ledger.insert(db, "sources", {"sha256": plan.sha256, "content": job.source})
        number = ledger.insert(db, "runs", row)
        ledger.insert(db, "details", {"run": number, "setting": setting.model_dump_json()})
    return number


def _finish(number: int, plan: Plan, setting: RunSetting, outcome: TrialOutcome) -> None:
    result, dataset = outcome.result, plan.trial.job.dataset
    summary = {
        "status": result.status,
        "accuracy": result.accuracy,
        "verdict": result.verdict,
        "error": result.error and result.error.code,
        "device": result.device_name if isinstance(result, Result) else None,
    }
    details = {
        "setting": setting.model_dump_json(),
        "result": result.model_dump_json(),
        "course": outcome.history.model_dump_json(),
        "arrays": pack(outcome.arrays),
    }
    asked = None
    if outcome.arrays and not ledger.read("1", "questions", "digest", dataset.digest):
        splits = questions(dataset).items()
        asked = pack({k: a for name, rows in splits for k, a in rows.arrays(name).items()})
    with ledger.connection(writing=True) as db:
        if asked:
            ledger.insert(db, "questions", {"digest": dataset.digest, "content": asked})
        ledger.update(db, "runs", number, summary)
        ledger.update(db, "details", number, details)


def _keep(number: int, checkpoint: bytes) -> None:
    name = f"checkpoints/{number}-{uuid.uuid4().hex[:8]}.safetensors"
    path = ledger.folder() / name
    path.parent.mkdir(exist_ok=True)
    try:
        with path.open("wb") as file:
            file.write(checkpoint)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        path.unlink(missing_ok=True)
        raise OSError(f"run {number} is recorded, but not its checkpoint: {error}") from None
    with ledger.connection(writing=True) as db:
        ledger.update(db, "runs", number, {"checkpoint": name})
