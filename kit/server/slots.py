"""A slot takes runs from the queue, one at a time, and sees each to its end.

A Hard run gives up its slot and its result only at a multiple of a sixth of its budget, whatever
happened to it. Until then nothing about it is written, so no page can show it by mistake.
"""

import logging
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from time import monotonic

from sqlalchemy.orm import Session

from kit.data.tiers import tiers
from kit.judge.progress import Progress
from kit.judge.result import Check
from kit.server import outcomes, queue, seasons
from kit.server.database import Database, StorageError
from kit.server.grader import Engine, GraderDied, Outcome, Task, describe
from kit.server.tables import Run, Season

IDLE_SECONDS = 0.2
RETRY_SECONDS = 2
TRIES = 5  # of a run whose grader keeps dying, in case the file is the cause
TICKS = 6  # in a training budget

log = logging.getLogger("kit.server")


class _Abandoned(BaseException):
    """The run was cancelled, or the server is stopping."""


def task_for(db: Session, run: Run) -> Task:
    submission = run.submission
    recipe = seasons.recipe(db, submission.season_id, submission.dataset)
    assert recipe  # none is ever removed
    secret = tiers()[submission.tier].secret
    return Task(
        source=submission.source.content,
        dataset=submission.dataset,
        recipe=recipe.content,
        key=db.get_one(Season, submission.season_id).hard_key if secret else None,
        seconds=submission.seconds,
        check_only=run.stage == "check",
        checked=Check.model_validate(run.checked) if run.checked else None,
        no_checks=run.no_checks,
    )


class Slot(threading.Thread):
    def __init__(self, database: Database, engine: Engine, stopping: threading.Event) -> None:
        super().__init__()
        self.database, self.engine, self.stopping = database, engine, stopping

    def run(self) -> None:
        while not self.stopping.is_set():
            try:
                if not self.step():
                    self.stopping.wait(IDLE_SECONDS)
            except _Abandoned:
                pass
            except Exception as error:
                log.error("A slot must wait: %s", error, exc_info=not isinstance(error, OSError))
                self.stopping.wait(RETRY_SECONDS)

    def step(self) -> bool:
        """Takes the next run through its stage, if there is one."""
        with self.database.read() as db:
            if not queue.first(db):
                return False
        with self.database.write() as db:
            if not (run := queue.claim(db)):
                return False
            claim, name = str(run.claim), run.submission.uuid
            sealed = tiers()[run.submission.tier].secret and run.stage == "grade"
            tick = run.submission.seconds / TICKS
        began = monotonic()
        try:
            outcome, progress = self._attempt(claim, live=not sealed)
        finally:
            if sealed:
                self.stopping.wait((began - monotonic()) % tick)

        def report(db: Session, run: Run) -> None:
            run.progress = progress.model_dump(mode="json") if progress else None
            outcomes.record(db, run, outcome)

        try:
            self._insist(claim, report)
        except Exception as error:  # left running, it would block its owner for good
            log.exception("The outcome of %s could not be stored", name)
            outcome, progress = describe(error), None
            self._insist(claim, report)
        log.info("%s: %s", name, outcome if isinstance(outcome, str) else outcome.status)
        return True

    def _attempt(self, claim: str, *, live: bool) -> tuple[Outcome, Progress | None]:
        for _ in range(TRIES):
            try:
                return self._follow(claim, live=live)
            except GraderDied as death:
                log.warning(fault := str(death))
            except Exception as error:
                log.exception("A run could not be started")
                return describe(error), None
        return fault, None

    def _follow(self, claim: str, *, live: bool) -> tuple[Outcome, Progress | None]:
        with self.database.read() as db:
            task = task_for(db, self._held(db, claim))
        progress = None
        with closing(self.engine(task)) as updates:
            for update in updates:
                if update is not None and not isinstance(update, Progress):
                    return update, progress
                with self.database.read() as db:
                    self._held(db, claim)
                if update and update != progress and not task.check_only:
                    progress = update
                    if live:
                        self._show(claim, progress)
        raise GraderDied("The grader gave no result.")

    def _held(self, db: Session, claim: str) -> Run:
        """A server that is stopping reports nothing: on Hard that would be to report early."""
        if self.stopping.is_set() or not (run := queue.held(db, claim)):
            raise _Abandoned
        return run

    def _show(self, claim: str, progress: Progress) -> None:
        with suppress(StorageError), self.database.write() as db:  # no reason to lose the run
            self._held(db, claim).progress = progress.model_dump(mode="json")

    def _insist(self, claim: str, report: Callable[[Session, Run], None]) -> None:
        """A result waits in memory for as long as the disk is full."""
        while True:
            try:
                with self.database.write() as db:
                    return report(db, self._held(db, claim))
            except StorageError as error:
                log.error("A result is waiting to be stored. %s", error)
                if self.stopping.wait(RETRY_SECONDS):
                    raise _Abandoned from None
