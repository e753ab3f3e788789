"""The seam between the server and the judge: a `Task` goes in; progress and an outcome come out.

A task carries all that it needs, and the grader never touches the database. On the server's own
machine it is a child process for each task, which ends with the server, as its sandboxes do.
"""

import contextlib
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from time import monotonic
from typing import Any

from kit import paths
from kit.data import catalog
from kit.data.cache import load_or_build
from kit.data.dataset import Dataset
from kit.data.generate import generate
from kit.errors import GraderDied
from kit.judge.check import check
from kit.judge.grade import grade
from kit.judge.job import Job
from kit.judge.launch import Host, close_idle
from kit.judge.progress import Progress, Recorder
from kit.judge.result import Check, Result
from kit.judge.sandbox import Event

BEAT_SECONDS = 0.5
SILENCE_SECONDS = 120.0  # after which a grader is taken to be stuck


@dataclass(frozen=True, kw_only=True)
class Task:
    source: bytes
    dataset: str
    recipe: dict[str, Any] = field(repr=False)
    key: str | None = field(repr=False)  # None for a public dataset
    seconds: float
    check_only: bool
    checked: Check | None
    no_checks: bool


Outcome = Check | Result | str  # a str says why there is neither
Engine = Callable[[Task], Generator[Progress | Outcome | None, None, None]]


def bundled_recipe(name: str) -> dict[str, Any]:
    return catalog.read_recipe(catalog.bundled()[name]).model_dump(exclude_unset=True)


def self_test() -> Task:
    """A check that every sound machine passes."""
    return Task(
        source=paths.baselines()["digit_step"].read_bytes(),
        dataset="easy",
        recipe=bundled_recipe("easy"),
        key=None,
        seconds=600,
        check_only=True,
        checked=None,
        no_checks=False,
    )


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def in_subprocess(host: Host, task: Task) -> Generator[Progress | Outcome | None, None, None]:
    """An `Engine`. Yields progress or None about twice a second, then the outcome. Closing it ends
    the work."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_main, args=(theirs, host), daemon=True)
    process.start()
    theirs.close()
    try:
        ours.send(task)
        heard = monotonic()
        while monotonic() - heard < SILENCE_SECONDS:
            if ours.poll(2 * BEAT_SECONDS):
                heard = monotonic()
                yield ours.recv()
            else:
                yield None
    except (EOFError, OSError):
        raise GraderDied("The grader was killed.") from None
    finally:
        process.terminate()
        process.join(3)
        process.kill()
        process.join()
        ours.close()
    raise GraderDied("The grader stopped answering.")


def _main(pipe: Connection, host: Host) -> None:
    os.setsid()  # Ctrl-C is for the server, which puts the run back
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # unwinding cleans up the sandboxes
    recorder, finished = Recorder(), threading.Event()

    def beat() -> None:
        try:
            while not finished.wait(BEAT_SECONDS):
                pipe.send(recorder.progress)
        except OSError:  # the server has gone
            os.kill(os.getpid(), signal.SIGTERM)

    beating = threading.Thread(target=beat, daemon=True)
    with contextlib.suppress(EOFError, OSError):
        task = pipe.recv()
        beating.start()
        try:
            outcome: Outcome = perform(task, host, recorder.on_event)
        except Exception as error:
            outcome = describe(error)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # nothing is left to clean up
        finished.set()
        beating.join()
        pipe.send(recorder.progress)
        pipe.send(outcome)


def perform(task: Task, host: Host, on_event: Callable[[Event], None]) -> Check | Result:
    if host.isolation == "none":
        raise RuntimeError("the server never grades without the sandbox")
    job = Job(
        source=task.source,
        dataset=_dataset(task),
        seconds=task.seconds,
        device="cuda" if host.gpu else "cpu",  # a slot must not fall back to a slower device
        checked=task.checked,
        no_checks=task.no_checks,
    )
    try:
        return (check if task.check_only else grade)(job, host, on_event)
    finally:  # the next task may be another participant's
        close_idle()


def _dataset(task: Task) -> Dataset:
    """Secret rows are made in memory for each run, and never reach a disk."""
    recipe = catalog.from_table(task.recipe)
    if task.key:
        return generate(task.dataset, recipe, task.key, lambda _: None)
    return load_or_build(task.dataset, recipe, catalog.public_key(recipe), lambda _: None)
