"""Gets the run for each trial of a sweep, from the ledger if it is there, or else by running it."""

from collections.abc import Callable, Sequence
from contextlib import closing

from kit.judge.check import check
from kit.judge.job import Job
from kit.judge.result import Check, Error
from kit.lab.recording import Plan
from kit.lab.records import Run
from kit.lab.workers import WorkerPool, run_all

_TrialKey = tuple[str, str | None, int]  # the hashes of its source and its dataset, and its seed


class CheckFailedError(Exception):
    """The file as written did not pass the checks, so no trial was run."""


class SweepRuns:
    def __init__(
        self,
        pool: WorkerPool,
        unshared_pool: Callable[[], WorkerPool],
        written: Job,
        earlier: Sequence[Run],
        on_run: Callable[[Run], None],
    ) -> None:
        """`written` is the job for the unmodified file. `earlier` is past runs, oldest first."""
        self.pool, self.unshared_pool, self.written = pool, unshared_pool, written
        self.on_run = on_run
        self.checked: Check | None = None  # the check of the unmodified file
        self.done = {
            _trial_of(r): r
            for r in earlier
            if _is_reusable(r) and not self._ran_out_of_shared_memory(r)
        }

    def close(self) -> None:
        self.pool.close()

    def get(self, plan: Plan) -> Run | None:
        return self.done.get(_trial_of(plan))

    def check(self, job: Job) -> Check:
        if job.source == self.written.source and self.checked:
            return self.checked
        return self.pool.workers[0].run(check, job)

    def run(self, plans: Sequence[Plan]) -> None:
        """Runs the plans that have no run yet. The file is checked before the first one."""
        left = [plan for plan in plans if not self.get(plan)]
        if left and not self.written.no_checks:
            self.checked = self.check(self.written)
            if self.checked.status != "passed":
                raise CheckFailedError
            left = [plan.with_job(checked=_without_measurements(self.checked)) for plan in left]
        while left:
            with closing(run_all(left, self.pool.workers)) as ending:
                for run in ending:
                    if not self._ran_out_of_shared_memory(run):
                        self.done[_trial_of(run)] = run
                        self.on_run(run)
            if left := [plan for plan in left if not self.get(plan)]:
                self.pool.close()  # these trials run again, each with a GPU to itself
                self.pool = self.unshared_pool()

    def _ran_out_of_shared_memory(self, run: Run) -> bool:
        return self.pool.shares_gpus and run.error == "memory_limit"


def _trial_of(known: Plan | Run) -> _TrialKey:
    if isinstance(known, Run):
        return known.sha256, known.digest, known.seed
    return known.sha256, known.trial.job.dataset.digest, known.trial.job.seed


def _is_reusable(run: Run) -> bool:
    """Returns whether a run can be reused: it finished, and did not fail because of the machine."""
    error = run.result.error if run.error else None
    return run.status != "unfinished" and not (
        isinstance(error, Error) and error.blames_the_machine
    )


def _without_measurements(checked: Check) -> Check:
    """Returns the check without its measurements, which depend on the file's constants."""
    return checked.model_copy(update={"parameters": None, "projection": None, "notes": []})
