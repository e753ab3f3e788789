"""Runs a model in the user's own process, for `kit debug` and `run.model()`.

This is the only code in the workbench that imports torch, and it does so only when called.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from kit.checks.source import SourceError, source_text
from kit.errors import UsageError
from kit.judge import validation
from kit.judge.job import DEFAULT_SEED, Job
from kit.judge.limits import Limits
from kit.judge.progress import Recorder
from kit.judge.result import Result, Sampled
from kit.lab import inputs, kept
from kit.lab.constants import Constants
from kit.lab.grading import Data, located
from kit.lab.records import Logged, Point, Run
from kit.protocol import Message, Note, Position, Setup, StepProfile, TrainingUpdate

if TYPE_CHECKING:
    from torch import nn

    from benchmark import Submission

DEFAULT_STEPS = 100


@dataclass(frozen=True)
class Debugged:
    model: "nn.Module" = field(repr=False)
    curve: list[Point] = field(repr=False)
    metrics: dict[str, list[Logged]] = field(repr=False)
    splits: dict[str, Sampled]  # measured on the sample that `--validate` uses
    notes: list[str]
    device_name: str
    profile: StepProfile | None


def debug(
    file: "str | Path | Submission" = "model.py",
    dataset: Data = "easy",
    *,
    steps: int = DEFAULT_STEPS,
    seed: int = DEFAULT_SEED,
    device: str = "auto",
    threads: int | None = None,
    constants: Mapping[str, object] | None = None,
    profile: bool = False,
    key: str | None = None,
    on_progress: Callable[[TrainingUpdate], None] = lambda _: None,
) -> Debugged:
    """Trains a model in this process, as `kit debug` does.

    There is no sandbox and there are no checks. Nothing is recorded, and exceptions propagate.
    """
    inputs.require_whole(steps=steps, seed=seed, threads=threads)
    entry, path = _entry(file, constants or {})
    data, _ = located(dataset, key, None)
    if data.tier.secret:
        raise UsageError("`kit debug` is not available on secret data; use hard-practice")
    device_type, _ = inputs.choose_device(device.lower())
    setup = Setup(
        device=device_type,
        threads=threads,
        rlimits={},
        seed=seed,
        vocab_size=data.info.vocab_size,
        max_seq_len=data.info.max_seq_len,
        max_elements=Limits().elements,
    )
    start = Job(source=b"", dataset=data, steps=steps).start(data.tier.seconds)
    recorder, notes = Recorder(), []

    def listen(message: Message) -> None:
        if isinstance(message, Note):
            notes.append(message.text)
        if isinstance(message, Position | TrainingUpdate):
            recorder.on_event(message)
        if isinstance(message, TrainingUpdate):
            on_progress(message)

    from kit.runner import local, profiling

    gpu = int(device.partition(":")[2] or 0)
    with local.LocalSession(entry, path, setup, start, listen, gpu) as session:
        measured = profiling.profile(session, data.train) if profile else None
        model, logits_of = session.trained(data.train)
        sample = validation.sample(data).items()
        splits = {name: validation.measure(r, logits_of(r), data.info.task) for name, r in sample}
    progress = recorder.progress
    return Debugged(
        model=model,
        curve=[Point(*point) for point in progress.curve],
        metrics={name: [Logged(*p) for p in points] for name, points in progress.metrics.items()},
        splits=splits,
        notes=notes,
        device_name=session.ready.device_name,
        profile=measured,
    )


def open_model(run: Run, device: str) -> "nn.Module":
    checkpoint, setup = kept.opened(run)
    device_type, _ = inputs.choose_device(device.lower())
    assert isinstance(run.result, Result)
    if device_type is None:
        raise UsageError("name the device: cpu, cuda, cuda:N or mps")
    if device_type not in ("cpu", run.result.device):
        return open_model(run, "cpu").to(device)

    from kit.runner import local

    setup = setup.model_copy(update={"device": device_type})
    return local.rebuilt(run.source, checkpoint, setup, int(device.partition(":")[2] or 0))


def _entry(file: object, constants: Mapping[str, object]) -> tuple[object, Path | None]:
    if not isinstance(file, str | Path):
        if constants:
            raise UsageError("constants can be changed in a file or source text, not in an object")
        return file, None
    name, source = inputs.read_source(str(file))
    try:
        source_text(source)
    except SourceError as error:
        raise UsageError(str(error)) from None
    source = Constants(source).rewritten(constants) if constants else source
    return source, None if name == inputs.TEXT else Path(name).absolute()
