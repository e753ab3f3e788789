"""Applies an organiser's decision to every copy of a file.

An entrant's Hard submissions with identical bytes, in any season, are copies of one file.
Disqualifying one copy disqualifies them all. Approving a copy, or overruling its rejection, accepts
the findings that it had at the time, so a later run of any copy needs review only if it has a new
finding.

Two findings are the same if they have the same rule, verdict and line. Their messages are not
compared, because they quote figures that differ from run to run.
"""

from collections.abc import Iterable

from sqlalchemy import select
from sqlalchemy.orm import Session

from kit.judge.result import Check, Result
from kit_server.refusal import Refusal
from kit_server.seasons import RANKED
from kit_server.tables import Submission, SubmissionRun

Concern = tuple[object, ...]  # a finding, a check that could not finish, or a dry run's failure


def copies(db: Session, submission: Submission) -> list[Submission]:
    """Returns every copy of the submission's file, including the submission itself."""
    if submission.tier != RANKED:
        return [submission]
    file = {"user_id": submission.user_id, "sha256": submission.sha256, "tier": RANKED}
    return list(db.scalars(select(Submission).filter_by(**file).order_by(Submission.id)))


def disqualify(db: Session, submission: Submission, reason: str) -> None:
    for copy in copies(db, submission):
        copy.review, copy.review_reason = "disqualified", reason


def approve(db: Session, submission: Submission, reason: str) -> None:
    """Approves a submission, and each of its copies that has no further findings.

    If the submission has no score, this only closes the review: it stays rejected or failed.
    """
    submission.review, submission.review_reason = "approved", reason
    if submission.status == "scored":
        for run in _current_runs(submission):
            run.approved = True
    accepted = _concerns_of(_accepted_runs(db, submission))
    for copy in copies(db, submission):
        if copy.status == "scored" and copy.review in ("pending", "disqualified"):
            covered = _concerns_of(_current_runs(copy)) <= accepted
            copy.review, copy.review_reason = ("approved", reason) if covered else ("pending", "")
        elif copy.review == "disqualified":
            copy.review, copy.review_reason = "none", ""


def is_accepted(db: Session, submission: Submission, report: Check | Result) -> bool:
    """Returns whether an organiser has accepted the file, and the report finds nothing new."""
    runs = _accepted_runs(db, submission)
    return bool(runs) and _concerns(report) <= _concerns_of(runs)


def is_reviewed(db: Session, submission: Submission) -> bool:
    """Returns whether the file awaits review, or an organiser has approved or overruled it."""
    pending = any(copy.review == "pending" for copy in copies(db, submission))
    return pending or bool(_accepted_runs(db, submission))


def skips_checks(db: Session, submission: Submission, check: Check) -> bool:
    """Returns whether to grade the file without checks.

    That is so when the checks reject it, but only for findings that an organiser has accepted.
    """
    runs = _accepted_runs(db, submission)
    after_training = any(run.result and run.result["status"] == "rejected" for run in runs)
    return (check.status != "passed" or after_training) and is_accepted(db, submission, check)


def refuse_if_disqualified(db: Session, upload: Submission) -> None:
    for copy in copies(db, upload):
        if copy.review == "disqualified":
            reason = f"This file was disqualified from Hard: {copy.review_reason}"
            raise Refusal("conflict", f"{reason}\nThe upload cost no attempt.")


def disqualify_originals(db: Session, season_id: int) -> None:
    """Disqualifies the originals of a season's disqualified carried-over entries.

    Undoing a reset needs this for data from version 0.1.0, which disqualified only the copy.
    """
    barred = select(Submission).filter_by(season_id=season_id, review="disqualified")
    for carried in db.scalars(barred.where(Submission.carried_from.is_not(None))).all():
        disqualify(db, carried, carried.review_reason)


def _current_runs(submission: Submission) -> list[SubmissionRun]:
    """Returns the current run and the later runs that have finished, such as a re-check."""
    since = next(run.id for run in submission.runs if run.is_current)
    return [run for run in submission.runs if run.id >= since and run.state == "done"]


def _accepted_runs(db: Session, submission: Submission) -> list[SubmissionRun]:
    """Returns the file's runs that were approved, or that came before an overruling."""
    ids = [copy.id for copy in copies(db, submission)]
    runs = db.scalars(
        select(SubmissionRun).where(SubmissionRun.submission_id.in_(ids)).order_by(SubmissionRun.id)
    ).all()
    overruled = {run.submission_id: run.id for run in runs if run.overrules}
    return [run for run in runs if run.approved or run.id < overruled.get(run.submission_id, 0)]


def _concerns_of(runs: Iterable[SubmissionRun]) -> set[Concern]:
    found: set[Concern] = set()
    for run in runs:
        if run.checked:
            found |= _concerns(Check.model_validate(run.checked))
        if run.result:
            found |= _concerns(Result.model_validate(run.result))
    return found


def _concerns(report: Check | Result) -> set[Concern]:
    found: set[Concern] = {(each.rule, each.verdict, each.line) for each in report.findings}
    found |= {("incomplete", each.name) for each in report.checks if each.status == "incomplete"}
    if isinstance(report, Check) and report.error:
        found.add(("error", report.error.code, report.error.line))
    return found
