"""The one function that grades a file: check it, train and score it, examine what it learned."""

from collections.abc import Callable
from dataclasses import replace
from time import monotonic

from kit.checks.examination import Examination
from kit.checks.scored import ScoredRun
from kit.checks.table import run_stage
from kit.errors import UsageError
from kit.findings import Finding, presented, verdict_of
from kit.judge.check import check
from kit.judge.details import RunDetails
from kit.judge.job import Job
from kit.judge.launch import Host
from kit.judge.probes import Probes
from kit.judge.result import GradingError, Result
from kit.judge.run import ActiveRun, retried
from kit.judge.sandbox import Event
from kit.judge.validation import Validator


def grade(
    job: Job,
    host: Host,
    on_event: Callable[[Event], None] = lambda _: None,
    details: RunDetails | None = None,
) -> Result:
    """Checks, trains and scores a file, and returns the unredacted result.

    Pass the result through `disclosure.disclose` before anyone sees it. If `details` is given it is
    filled in, and is as secret as the result.

    Raises UsageError if this machine cannot run the job. Every other failure is in the result.
    """
    require_isolation(job, host)
    job = replace(job, checked=None if job.no_checks else job.checked or check(job, host))
    return retried(lambda: _attempt(ActiveRun(job, host, on_event, details)))


def require_isolation(job: Job, host: Host) -> None:
    if job.dataset.tier.secret and host.isolation == "none":
        raise UsageError("without the sandbox a file could read the secret key; use hard-practice")


def _attempt(run: ActiveRun) -> Result:
    result, checked = run.result, run.job.checked
    if earlier := run.job.start_from:
        result.started_from = earlier.run
        run.note(
            f"Training started from the weights of run {earlier.run}. Contests do not allow this."
        )
        if earlier.dataset_digest != result.dataset_digest:
            run.note(
                f"Run {earlier.run} trained on other rows, perhaps on some that are scored here."
            )
    if checked:
        result.check, result.verdict, result.findings = checked, checked.verdict, checked.findings
        if checked.status != "passed":
            result.status, result.error = checked.status, checked.error
            result.output = checked.output
            return result
    try:
        run.read()
        validator = Validator(run) if run.job.validate else None
        checkpoint = run.complete(validator.on_pause if validator else None)
        if validator:
            validator.finish(checkpoint)
        if run.details:
            run.details.checkpoint = checkpoint
        if checked:
            _examine(run, checkpoint)
        result.status = "rejected" if result.verdict == "reject" else "scored"
    except GradingError as error:
        result.error = run.explain(error)
    if result.status != "scored":
        result.drop_scores()
    return result


def _examine(run: ActiveRun, checkpoint: bytes) -> None:
    """Runs the checks that need the trained model, and updates the result's verdict."""
    result, began = run.result, monotonic()
    result.check_seed = run.job.draw_check_seed()
    exam = Examination(run.job.dataset, run.tree, result.check_seed)
    exam.scored = ScoredRun(run.job.dataset, run.calls, run.eval_batch_size)
    with Probes(run, checkpoint) as exam.sandboxes:
        run_stage(exam, "trained")
    if (earlier := run.job.start_from) and earlier.verdict != "pass":
        message = f"it started from the weights of run {earlier.run}, which did not pass the checks"
        exam.findings.append(Finding("unprobed", "review", None, message))
    result.checks, result.busiest_lines = exam.records, exam.busiest
    result.findings = presented(result.findings + exam.findings, run.source_lines)
    result.verdict = verdict_of(result.findings)
    if run.details:
        run.details.seconds["checks"] = monotonic() - began
