"""A slot waits for a GPU, and only then takes runs from the queue: one at a time, each to the end
of its stage. It gives the GPU back when none is left.

A failure that is not the file's may be the machine's, so the slot then tests its machine. If that
fails too, the run goes back to the queue, and the slot keeps the GPU out of use until it passes.

A Hard run gives up its slot and its result only at a multiple of a sixth of its budget, whatever
happened to it. Until then nothing about it is written, so no page can show it by mistake.
"""

import threading
from collections.abc import Callable
from contextlib import closing, suppress
from time import monotonic

from sqlalchemy.orm import Session

from kit.data.tiers import tiers
from kit.errors import GraderDied, UsageError
from kit.judge.check import STAND_IN
from kit.judge.progress import Progress
from kit.judge.result import Check
from kit_server import outcomes, queue, seasons, telemetry
from kit_server.database import Database, StorageError
from kit_server.engines import Machines
from kit_server.grader import Engine, Outcome, Task, bundled_recipe, describe, self_test
from kit_server.tables import Run, Season
from kit_server.telemetry import log

RETRY_SECONDS = 2
TRIES = 5  # of a run whose grader keeps dying, in case the file is the cause
SEALED_TRIES = 3  # since each shows its owner a tick
SHOW_SECONDS = 2  # between two writes of a run's progress
RETEST_SECONDS = 60
TICKS = 6  # in a training budget


class _Abandoned(BaseException):
    """The run was cancelled, or the server is stopping."""


class _BrokenError(GraderDied):
    """The machine failed its self-test."""


def task_for(db: Session, run: Run) -> Task:
    """Hard is checked on its public stand-in, so a check gets neither its key nor its recipe."""
    submission = run.submission
    secret = tiers()[submission.tier].secret
    if secret and run.stage == "check":
        dataset, recipe, key = STAND_IN, bundled_recipe(STAND_IN), None
    else:
        hosted = seasons.recipe(db, submission.season_id, submission.dataset)
        assert hosted  # none is ever removed
        dataset, recipe = hosted.name, hosted.content
        key = db.get_one(Season, submission.season_id).hard_key if secret else None
    return Task(
        source=submission.source.content,
        dataset=dataset,
        recipe=recipe,
        key=key,
        seconds=submission.seconds,
        check_only=run.stage == "check",
        checked=Check.model_validate(run.checked) if run.checked else None,
        no_checks=run.no_checks,
        submission=submission.uuid,
    )


class Slot(threading.Thread):
    def __init__(
        self, database: Database, machines: Machines, gpu: str, stopping: threading.Event
    ) -> None:
        super().__init__(daemon=True)  # Ray can be slow to give up on a lost head
        self.database, self.machines, self.gpu, self.stopping = database, machines, gpu, stopping
        self.claim: str | None = None  # the latest; None until it has a GPU and a run

    def run(self) -> None:
        try:
            with self.machines.lease(self.gpu, self._heed) as engine, telemetry.holding():
                while self._step(engine):
                    pass
        except _Abandoned:
            pass
        except Exception as error:
            expected = isinstance(error, OSError | UsageError)
            log.error("A slot is lost", extra={"reason": str(error)}, exc_info=not expected)
            self.stopping.wait(RETRY_SECONDS)

    def _heed(self) -> None:
        with self.database.read() as db:
            if self.stopping.is_set() or self.gpu not in queue.gpus_wanted(db):
                raise _Abandoned

    def _step(self, engine: Engine) -> bool:
        """Takes the next run through its stage. Returns whether to go on to another."""
        with self.database.write() as db:
            if self.stopping.is_set() or not (run := queue.claim(db, self.gpu)):
                return False
            self.claim, submission = str(run.claim), run.submission
            sealed = tiers()[submission.tier].secret and run.stage == "grade"
        about = {"submission": submission.uuid, "tier": submission.tier, "stage": run.stage}
        log.info("A stage began", extra=about)
        began, death = monotonic(), None
        try:
            try:
                outcome, progress = self._attempt(engine, live=not sealed)
                death = outcome if isinstance(outcome, GraderDied) else None
            finally:
                if sealed:
                    self.stopping.wait((began - monotonic()) % (submission.seconds / TICKS))
            ending = self._report(outcome, progress, SEALED_TRIES if sealed else TRIES)
        except _Abandoned:
            ending = "abandoned"
        telemetry.stage_ended(about, ending, monotonic() - began)
        while isinstance(death, _BrokenError) and not self.stopping.wait(RETEST_SECONDS):
            death = self._test(engine)
        return not death

    def _attempt(
        self, engine: Engine, *, live: bool
    ) -> tuple[Outcome | GraderDied, Progress | None]:
        outcome: Outcome
        try:
            outcome, progress = self._follow(engine, live=live)
        except GraderDied as death:
            log.warning("A grader died", extra={"reason": str(death)})
            return death, None
        except Exception as error:
            log.exception("A run could not be graded")
            outcome, progress = describe(error), None
        return (outcomes.blames_the_server(outcome) and self._test(engine)) or outcome, progress

    def _test(self, engine: Engine) -> GraderDied | None:
        """What is wrong with the machine, if anything."""
        try:
            with closing(engine(self_test())) as updates:
                found = next(u for u in updates if isinstance(u, Check | str))
        except GraderDied as death:
            return death
        except Exception as error:
            found = describe(error)
        if isinstance(found, Check):
            if not found.error:
                return None
            found = found.error.message
        log.error("A machine is out of use until it passes its self-test", extra={"reason": found})
        return _BrokenError(f"The machine is broken: {found}")

    def _follow(self, engine: Engine, *, live: bool) -> tuple[Outcome, Progress | None]:
        task, progress, shown, due = self._insist(task_for), None, None, 0.0
        with closing(engine(task)) as updates:
            for update in updates:
                if update is not None and not isinstance(update, Progress):
                    return update, progress
                progress = None if task.check_only else update or progress
                if news := live and progress != shown and monotonic() > due:
                    shown, due = progress, monotonic() + SHOW_SECONDS
                with suppress(StorageError):  # no reason to lose the run
                    self._look_in(progress if news else None)
        raise GraderDied("The grader gave no result.")

    def _held(self, db: Session) -> Run:
        """A server that is stopping reports nothing: on Hard that would be to report early."""
        if self.stopping.is_set() or not (run := queue.held(db, str(self.claim))):
            raise _Abandoned
        return run

    def _look_in(self, news: Progress | None) -> None:
        if self.stopping.is_set():  # even if the database has gone
            raise _Abandoned
        with self.database.write() if news else self.database.read() as db:
            run = self._held(db)
            if news:
                run.progress = news.model_dump(mode="json")

    def _report(self, outcome: Outcome | GraderDied, progress: Progress | None, tries: int) -> str:
        """Returns a word for how it ended."""

        def report(db: Session, run: Run) -> str:
            if isinstance(outcome, GraderDied):
                run.deaths += 1
                if run.deaths < tries:
                    queue.put_back(db, [str(run.claim)])
                else:
                    outcomes.record(db, run, str(outcome))
                return "lost"
            # The result has the output.
            run.progress = (
                progress.model_dump(mode="json", exclude={"output"}) if progress else None
            )
            outcomes.record(db, run, outcome)
            return "fault" if isinstance(outcome, str) else outcome.status

        try:
            return self._insist(report)
        except Exception as error:  # left running, it would block its owner for good
            log.exception("An outcome could not be stored")
            outcome, progress = describe(error), None
            return self._insist(report)

    def _insist[T](self, act: Callable[[Session, Run], T]) -> T:
        """A result waits in memory for as long as the disk is full or the database away."""
        while True:
            try:
                with self.database.write() as db:
                    return act(db, self._held(db))
            except StorageError as error:
                log.error("A run is waiting for the database", extra={"reason": str(error)})
                if self.stopping.wait(RETRY_SECONDS):
                    raise _Abandoned from None
