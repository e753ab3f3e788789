"""The actions that an organiser can take on a submission or an account. Each one is audited."""

from typing import Literal

from sqlalchemy.orm import Session

from kit_server import audit, decisions, queue, quotas
from kit_server.refusal import Refusal, about, one_line
from kit_server.resets import MAX_REASON
from kit_server.tables import Credit, Submission, SubmissionRun, User

Action = Literal["approve", "disqualify", "refund", "recheck", "regrade", "overrule", "cancel"]
_DONE: dict[Action, str] = {
    "approve": "Approved.",
    "disqualify": "Disqualified. On Hard, so is every copy of this file by the same entrant.",
    "refund": "Refunded: its owner has one more attempt, until the season ends.",
    "recheck": "Queued for the checks. If they find anything new, it comes up for review.",
    "regrade": "Queued for the checks and grading. It keeps its current result until then.",
    "overrule": "Queued for grading with no checks. It keeps its current result until then.",
    "cancel": "Cancelled.",
}
_NO_SCORE = "It has no score to approve. To give it one, re-grade it, or grade it with no checks."


def confirmation(action: Action, submission: Submission) -> str:
    """Returns the confirmation to show to the organiser who took this action."""
    if action == "approve" and submission.status != "scored":
        return f"The review is closed. The run stays {submission.status}, with no score."
    return _DONE[action]


def act(db: Session, actor: str, submission: Submission, action: Action, reason: str = "") -> None:
    with about("reason"):
        reason = one_line(reason, "a reason", MAX_REASON, required=action == "disqualify")
    match action:
        case "approve":
            if submission.status == "active":
                raise Refusal("conflict", "It has no result to approve yet.")
            if submission.status != "scored" and submission.review in ("none", "approved"):
                raise Refusal("conflict", _NO_SCORE)
            decisions.approve(db, submission, reason)
        case "disqualify":
            decisions.disqualify(db, submission, reason)
        case "refund":
            if not submission.charged:
                raise Refusal("conflict", "It cost no attempt.")
            quotas.refund(db, submission)
            if submission.status == "failed" and submission.review == "pending":
                submission.review = "none"
        case "cancel":
            if not queue.cancel(db, Submission.id == submission.id):
                raise Refusal("conflict", "It has already ended.")
        case "recheck" | "regrade" | "overrule":
            _rerun(db, submission, action)
    audit.record(db, actor, action, submission.uuid, reason)


def version(submission: Submission) -> str:
    """Returns a string that changes when the submission's review state changes or a run ends."""
    ended = sum(run.state == "done" for run in submission.runs)
    return f"{submission.review} {ended}"


def require_version(submission: Submission, action: Action, seen: str) -> None:
    """Refuses a decision that was made before the submission last changed."""
    if action in ("approve", "disqualify", "overrule") and seen != version(submission):
        news = {
            "disqualified": f"It is now disqualified: {submission.review_reason}",
            "approved": "It is now approved",
        }.get(submission.review, "It has a new result or finding")
        raise Refusal(
            "conflict",
            f"The run has changed since you saw it, so nothing was done. {news.rstrip('.')}. "
            "Look at it again before you decide.",
        )


def _rerun(db: Session, submission: Submission, action: Action) -> None:
    """Queues a re-check, a re-grade or, to overrule, a grading with no checks.

    It costs the owner no attempt, and their current result stays in place until it ends.
    """
    if any(run.state != "done" for run in submission.runs):
        raise Refusal("conflict", "It is already queued or running.")
    run = SubmissionRun(
        submission=submission,
        kind="recheck" if action == "recheck" else "regrade",
        stage="grade" if action == "overrule" else "check",
        no_checks=action == "overrule",
        is_current=False,
    )
    queue.add(db, run)


def ban(db: Session, actor: str, user: User, reason: str) -> None:
    if user.organiser:
        raise Refusal("conflict", f"{user.name} is an organiser; demote them first.")
    with about("reason"):
        user.banned, user.ban_reason = True, one_line(reason, "a reason", MAX_REASON)
    queue.cancel(db, Submission.user_id == user.id)
    audit.record(db, actor, "ban", user.name, user.ban_reason)


def unban(db: Session, actor: str, user: User) -> None:
    user.banned, user.ban_reason = False, ""
    audit.record(db, actor, "unban", user.name)


def credit(db: Session, actor: str, user: User, text: str) -> Credit:
    with about("reason"):
        db.add(made := Credit(user=user, text=one_line(text, "what they reported", MAX_REASON)))
    audit.record(db, actor, "credit", user.name, made.text)
    return made


def withdraw_credit(db: Session, actor: str, number: int) -> None:
    if not (0 < number < 2**31 and (found := db.get(Credit, number))):
        raise Refusal("not_found", f"There is no credit {number}.")
    found.withdrawn = True
    audit.record(db, actor, "withdraw credit", found.user.name, found.text)
