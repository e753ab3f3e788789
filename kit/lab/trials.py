"""Connects the workbench to the judge: a `Trial` goes in and a `TrialOutcome` comes out.

Both can be pickled, and `perform` never uses the ledger, so it can run on any machine.
"""

import platform
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from time import monotonic

import psutil

from kit.data.answers import answers_given, correct_rows
from kit.judge.check import check
from kit.judge.details import RunDetails, questions
from kit.judge.disclosure import RedactedResult, Viewer, disclose, shows_details
from kit.judge.grade import grade, require_isolation
from kit.judge.job import Job
from kit.judge.launch import Host
from kit.judge.progress import Recorder
from kit.judge.rescore import SavedCheckpoint, rescore
from kit.judge.result import Check, Result
from kit.judge.sandbox import Event
from kit.lab.records import History
from kit.rows import Array

Listener = Callable[[Event | Check], None]  # it gets the Check as soon as checking ends


@dataclass(frozen=True, kw_only=True)
class Trial:
    job: Job
    saved: SavedCheckpoint | None = None  # a checkpoint to score, in place of training
    keep: bool = False
    trace: bool = True
    reveal: bool = False

    @property
    def viewer(self) -> Viewer:
        return "organiser" if self.reveal else "submitter"

    @property
    def open(self) -> bool:
        """Whether more than the accuracy may be shown and recorded."""
        return shows_details(self.job.dataset.tier, self.viewer)


@dataclass(frozen=True)
class TrialOutcome:
    """What a trial produced, limited to what its viewer may see."""

    result: Result | RedactedResult
    machine: dict[str, str]
    history: History = field(default_factory=History)
    arrays: dict[str, Array] = field(default_factory=dict)
    checkpoint: bytes = b""


def perform(trial: Trial, host: Host, listener: Listener) -> TrialOutcome:
    """Checks and grades a trial, or rescores its checkpoint, on this host."""
    job, began = trial.job, monotonic()
    recorder, details = Recorder(), RunDetails(tracing=trial.trace and trial.open)

    def on_event(event: Event) -> None:
        recorder.on_event(event)
        listener(event if trial.open else "")

    require_isolation(job, host)
    if not (job.no_checks or job.checked):
        job = replace(job, checked=(checked := check(job, host, lambda _: listener(""))))
        listener(checked)
    checking = monotonic() - began
    if trial.saved:
        whole = rescore(job, trial.saved, host, on_event, details)
    else:
        whole = grade(job, host, on_event, details)
    result = disclose(whole, job.dataset.tier, trial.viewer)
    if not trial.open:
        return TrialOutcome(result, machine())

    training = 0 if trial.saved else whole.train_seconds
    building = min(training, recorder.entered.get("train", training))
    seconds = {
        "checks": checking + details.seconds.get("checks", 0),
        "building": building,
        "training": training - building,
        "evaluation": whole.eval_seconds,
        "trace": details.seconds.get("trace", 0),
    }
    if job.validate:
        seconds["validation"] = details.seconds.get("validation", 0)
    seconds["sandboxes"] = max(0, monotonic() - began - sum(seconds.values()))
    history = History(
        curve=recorder.progress.curve, metrics=recorder.progress.metrics, seconds=seconds
    )
    if whole.status != "scored":
        return TrialOutcome(result, machine(), history)
    history.splits = list(details.predicted)
    history.accuracy = {split: trace.accuracy for split, trace in details.traces.items()}
    history.measures = {split: trace.measures for split, trace in details.traces.items()}
    checkpoint = details.checkpoint if trial.keep else b""
    return TrialOutcome(result, machine(), history, _arrays(job, details), checkpoint)


def machine() -> dict[str, str]:
    return {
        "system": platform.platform(),
        "cores": str(psutil.cpu_count()),
        "memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        "python": platform.python_version(),
        "kit": version("one-layer-kit"),
    }


def _arrays(job: Job, details: RunDetails) -> dict[str, Array]:
    asked, arrays = questions(job.dataset), {}
    for split, predicted in details.predicted.items():
        arrays[f"{split}.predicted"] = answers_given(asked[split], predicted).ids
        arrays[f"{split}.right"] = correct_rows(asked[split], predicted, job.dataset.info.task)
    for split, trace in details.traces.items():
        if trace.iterations is not None:
            arrays[f"{split}.iterations"] = trace.iterations
    return arrays
