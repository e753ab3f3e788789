"""Applies a finished run to its submission: the result, the attempt it cost, and any review."""

from sqlalchemy.orm import Session

from kit.data.tiers import tiers
from kit.judge.disclosure import disclose
from kit.judge.result import Check, Error, Result
from kit_server import audit, decisions, queue, quotas
from kit_server.seasons import RANKED
from kit_server.tables import Status, SubmissionRun, now

NOT_ITS_FAULT = "sandbox_failed"
_OVERRULED = "An organiser has overruled the checks for this file, so it is graded without them."


def blames_the_server(outcome: Check | Result | str) -> bool:
    return isinstance(outcome, str) or bool(outcome.error and outcome.error.blames_the_machine)


def record(db: Session, run: SubmissionRun, outcome: Check | Result | str) -> None:
    """Stores the outcome of a run's stage. A str explains why the server got no check or result."""
    if isinstance(outcome, str):
        run.fault = outcome
        return _server_failed(db, run)
    if isinstance(outcome, Check):
        outcome = _stopped_if_too_slow(run, outcome)
        run.checked = outcome.model_dump(mode="json")
    else:
        run.result = outcome.model_dump(mode="json")
    if blames_the_server(outcome):
        _server_failed(db, run)
    elif isinstance(outcome, Check):
        _checked(db, run, outcome)
    else:
        _graded(db, run, outcome)


def _stopped_if_too_slow(run: SubmissionRun, check: Check) -> Check:
    """Fails a check that predicts a timeout in evaluation, unless the run is free or forced."""
    at_stake = run.kind == "first" and run.submission.charged and not run.submission.forced
    if not (at_stake and check.status == "passed" and check.projection):
        return check
    needed, allowed = check.projection.eval_seconds, check.projection.eval_budget_seconds
    if not allowed or needed <= allowed:
        return check
    message = (
        f"Evaluation would take about {needed:,.1f} s here, and fails the run past {allowed:,g} s, "
        "so the file was not trained. Try fewer loops or a larger eval_batch_size. To spend the "
        "attempt anyway, use `kit submit --force`, or tick the box on the Submit page."
    )
    error = Error(code="eval_timeout", phase="evaluate", message=message, line=None, traceback=[])
    stopped = {"status": "failed", "error": error, "verdict": None, "findings": [], "notes": []}
    return check.model_copy(update=stopped)


def _checked(db: Session, run: SubmissionRun, check: Check) -> None:
    if run.kind == "recheck":
        _finish(run)
        found = check.status != "passed" or check.verdict != "pass"
        if found and not decisions.is_accepted(db, run.submission, check):
            _hold_for_review(db, run)
        return
    run.no_checks = decisions.skips_checks(db, run.submission, check)
    if check.status == "passed" or run.no_checks:
        if check.status != "passed":
            run.checked = check.model_dump(mode="json") | {"notes": [*check.notes, _OVERRULED]}
        run.stage, run.deaths = "grade", 0
        queue.add(db, run)
    else:
        run.submission.charged &= run.kind != "first"
        _make_current(db, run, check.status, check.error.code if check.error else check.status)
        ordered = run.kind != "first" or run.submission.carried_from  # an organiser asked for it
        if ordered and decisions.is_reviewed(db, run.submission):  # an organiser decides
            _hold_for_review(db, run)


def _graded(db: Session, run: SubmissionRun, result: Result) -> None:
    submission = run.submission
    shown = disclose(result, tiers()[submission.tier], "submitter")
    code = shown.error.code if shown.error else None if shown.status == "scored" else shown.status
    _make_current(db, run, shown.status, code, shown.accuracy)
    if submission.tier != RANKED:
        return
    if result.status == "scored" and decisions.is_accepted(db, submission, result):
        if submission.review == "none":
            submission.review = "approved"
    elif result.verdict in ("review", "reject"):  # its owner is not told, so cannot appeal
        _hold_for_review(db, run)


def _server_failed(db: Session, run: SubmissionRun) -> None:
    """Records that the server failed to run a file, and puts the submission up for review.

    The attempt is given back, unless the file has seen Hard's data. Such a file could have caused
    the failure, and a refund would leak one bit, so an organiser decides.
    """
    if run.kind != "first":  # the earlier result remains current
        return _finish(run)
    redacted = tiers()[run.submission.tier].secret and run.stage == "grade"
    if not redacted:
        quotas.waive(db, run.submission)
    _make_current(db, run, "failed", "failed" if redacted else NOT_ITS_FAULT)
    _hold_for_review(db, run)


def _finish(run: SubmissionRun) -> None:
    run.state, run.claim, run.finished_at = "done", None, now()


def _make_current(
    db: Session, run: SubmissionRun, status: Status, code: str | None, accuracy: float | None = None
) -> None:
    _finish(run)
    submission = run.submission
    if not run.is_current:
        submission.run.is_current = False
        db.flush()
        run.is_current = True
        if submission.review == "pending":  # its findings are superseded
            submission.review = "none"
    submission.status, submission.error_code, submission.accuracy = status, code, accuracy
    if submission.tier == RANKED and (run.stage == "grade" or run.kind != "first"):
        audit.board_changed(db)


def _hold_for_review(db: Session, run: SubmissionRun) -> None:
    if run.submission.review != "disqualified":
        run.submission.review = "pending"
        audit.board_changed(db)
