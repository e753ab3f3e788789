"""A slot is a thread that holds one GPU and runs queued work on it.

It waits for its GPU before it takes any run. It then runs one stage of one run at a time, and
releases the GPU when no run is left.

If a run fails and the file is not to blame, the slot tests its machine. If that test fails too, the
run is requeued, and the slot keeps the GPU out of use until the test passes.

A Hard run's duration could leak data. So however the run ends, its result and its slot are released
only at the end of a release interval, which is a sixth of the training budget. Nothing about the
run is written to the database before then, so no page can show it by mistake.
"""

import threading
from collections.abc import Callable
from contextlib import closing, suppress
from time import monotonic

from sqlalchemy.orm import Session

from kit.data.tiers import tiers
from kit.errors import GraderDied, UsageError
from kit.judge.check import PRACTICE_DATASET
from kit.judge.progress import Progress
from kit.judge.result import Check
from kit_server import outcomes, queue, seasons, telemetry
from kit_server.database import Database, StorageError
from kit_server.engines import Machines
from kit_server.grader import (
    Engine,
    GradingOutcome,
    GradingRequest,
    bundled_recipe,
    describe,
    self_test,
)
from kit_server.tables import Season, SubmissionRun
from kit_server.telemetry import log

RETRY_SECONDS = 2
TRIES = 5  # for a run whose grader keeps dying, in case the file is the cause
REDACTED_TRIES = 3  # fewer, since each try shows the owner a release time
SHOW_SECONDS = 2  # the least time between two writes of a run's progress
RETEST_SECONDS = 60
RELEASE_INTERVALS = 6  # in one training budget


class _Abandoned(BaseException):
    """The run was cancelled, or the server is stopping."""


class _BrokenError(GraderDied):
    """The machine failed its self-test."""


def request_for(db: Session, run: SubmissionRun) -> GradingRequest:
    """Builds the request for a run's current stage.

    Hard is checked on a public stand-in dataset, so a check gets neither Hard's key nor its recipe.
    """
    submission = run.submission
    secret = tiers()[submission.tier].secret
    if secret and run.stage == "check":
        dataset, recipe, key = PRACTICE_DATASET, bundled_recipe(PRACTICE_DATASET), None
    else:
        hosted = seasons.recipe(db, submission.season_id, submission.dataset)
        assert hosted  # recipes are never deleted
        dataset, recipe = hosted.name, hosted.content
        key = db.get_one(Season, submission.season_id).hard_key if secret else None
    return GradingRequest(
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
        self.claim: str | None = None  # its latest claim; None until it has a GPU and a run

    def run(self) -> None:
        try:
            with (
                self.machines.lease(self.gpu, self._check_cancelled) as engine,
                telemetry.holding(),
            ):
                while self._step(engine):
                    pass
        except _Abandoned:
            pass
        except Exception as error:
            expected = isinstance(error, OSError | UsageError)
            log.error("A slot failed", extra={"reason": str(error)}, exc_info=not expected)
            self.stopping.wait(RETRY_SECONDS)

    def _check_cancelled(self) -> None:
        """Raises _Abandoned if the server is stopping, or no queued run needs this GPU model."""
        with self.database.read() as db:
            if self.stopping.is_set() or self.gpu not in queue.gpus_wanted(db):
                raise _Abandoned

    def _step(self, engine: Engine) -> bool:
        """Runs one stage of the next queued run. Returns whether the slot should continue."""
        with self.database.write() as db:
            if self.stopping.is_set() or not (run := queue.claim(db, self.gpu)):
                return False
            self.claim, submission = str(run.claim), run.submission
            redacted = tiers()[submission.tier].secret and run.stage == "grade"
        about = {"submission": submission.uuid, "tier": submission.tier, "stage": run.stage}
        log.info("A stage began", extra=about)
        began, death = monotonic(), None
        try:
            try:
                outcome, progress = self._attempt(engine, live=not redacted)
                death = outcome if isinstance(outcome, GraderDied) else None
            finally:
                if redacted:
                    self.stopping.wait(
                        (began - monotonic()) % (submission.seconds / RELEASE_INTERVALS)
                    )
            ending = self._report(outcome, progress, REDACTED_TRIES if redacted else TRIES)
        except _Abandoned:
            ending = "abandoned"
        telemetry.stage_ended(about, ending, monotonic() - began)
        while isinstance(death, _BrokenError) and not self.stopping.wait(RETEST_SECONDS):
            death = self._self_test(engine)
        return not death

    def _attempt(
        self, engine: Engine, *, live: bool
    ) -> tuple[GradingOutcome | GraderDied, Progress | None]:
        """Runs the stage, and tests the machine if the file was not to blame for a failure."""
        outcome: GradingOutcome
        try:
            outcome, progress = self._run_stage(engine, live=live)
        except GraderDied as death:
            log.warning("A grader died", extra={"reason": str(death)})
            return death, None
        except Exception as error:
            log.exception("A run could not be graded")
            outcome, progress = describe(error), None
        return (
            outcomes.blames_the_server(outcome) and self._self_test(engine)
        ) or outcome, progress

    def _self_test(self, engine: Engine) -> GraderDied | None:
        """Runs the machine's self-test. Returns the failure, or None if the test passes."""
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

    def _run_stage(self, engine: Engine, *, live: bool) -> tuple[GradingOutcome, Progress | None]:
        request, progress, shown, due = self._with_retries(request_for), None, None, 0.0
        with closing(engine(request)) as updates:
            for update in updates:
                if update is not None and not isinstance(update, Progress):
                    return update, progress
                progress = None if request.check_only else update or progress
                if new_progress := live and progress != shown and monotonic() > due:
                    shown, due = progress, monotonic() + SHOW_SECONDS
                with suppress(StorageError):  # a database outage must not end the run
                    self._check_in(progress if new_progress else None)
        raise GraderDied("The grader gave no result.")

    def _held(self, db: Session) -> SubmissionRun:
        """Returns the claimed run. Raises _Abandoned if the claim is void or the server is
        stopping.

        A stopping server stores no outcome, since on Hard that would release the result early.
        """
        if self.stopping.is_set() or not (run := queue.held(db, str(self.claim))):
            raise _Abandoned
        return run

    def _check_in(self, new_progress: Progress | None) -> None:
        """Raises _Abandoned if the run is no longer wanted. Otherwise stores any new progress."""
        if self.stopping.is_set():  # checked first, since the database may be down
            raise _Abandoned
        with self.database.write() if new_progress else self.database.read() as db:
            run = self._held(db)
            if new_progress:
                run.progress = new_progress.model_dump(mode="json")

    def _report(
        self, outcome: GradingOutcome | GraderDied, progress: Progress | None, tries: int
    ) -> str:
        """Stores the outcome, or requeues a lost run. Returns how the stage ended."""

        def report(db: Session, run: SubmissionRun) -> str:
            if isinstance(outcome, GraderDied):
                run.deaths += 1
                if run.deaths < tries:
                    queue.requeue(db, [str(run.claim)])
                else:
                    outcomes.record(db, run, str(outcome))
                return "lost"
            # The output is left out, since the result already holds it.
            run.progress = (
                progress.model_dump(mode="json", exclude={"output"}) if progress else None
            )
            outcomes.record(db, run, outcome)
            return "fault" if isinstance(outcome, str) else outcome.status

        try:
            return self._with_retries(report)
        except Exception as error:  # a run left running would block its owner's uploads forever
            log.exception("An outcome could not be stored")
            outcome, progress = describe(error), None
            return self._with_retries(report)

    def _with_retries[T](self, act: Callable[[Session, SubmissionRun], T]) -> T:
        """Calls `act` in a transaction, retrying for as long as the database is full or down."""
        while True:
            try:
                with self.database.write() as db:
                    return act(db, self._held(db))
            except StorageError as error:
                log.error("A run is waiting for the database", extra={"reason": str(error)})
                if self.stopping.wait(RETRY_SECONDS):
                    raise _Abandoned from None
