"""Builds what a viewer sees of submissions. The API, the pages and `kit admin` all use this.

This module decides who may open a submission: its owner and the organisers. It also hides re-runs,
past runs and any review but a disqualification from the owner. `kit.judge.disclosure` decides what
they see of each result.

The fields of the official API keep their names and meanings, and the kit adds its own.
"""

import json
import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel
from sqlalchemy import ColumnElement, or_, select
from sqlalchemy.orm import Bundle, Session

from kit.data.tiers import tiers
from kit.judge.disclosure import RedactedResult, Viewer, disclose, redacted_failure, shows_details
from kit.judge.progress import Progress
from kit.judge.result import Check, Result
from kit_server import accounts, board, names, queue
from kit_server.refusal import Refusal
from kit_server.tables import Review, RunKind, Submission, SubmissionRun, User

State = Literal["queued", "checking", "running", "scored", "rejected", "failed", "cancelled"]
_OFFICIAL = {"queued": "queued", "checking": "queued", "running": "running", "scored": "succeeded"}
_LISTED: Bundle[Any] = Bundle(  # has a Submission's attributes, but loads much faster
    "submission",
    *Submission.__table__.c,
    Bundle(
        "run",
        SubmissionRun.id,
        SubmissionRun.uuid,
        SubmissionRun.stage,
        SubmissionRun.state,
        SubmissionRun.virtual_finish,
    ),
    Bundle("user", User.name),
)


class SubmissionSummary(BaseModel):
    id: str
    run_id: str
    submitter: str
    filename: str
    label: str
    source_sha256: str
    season: int
    tier: str
    dataset_id: str
    dataset_label: str
    manifest_name: str
    budget_seconds: float
    status: str  # queued, running, succeeded or failed
    state: State
    queue_position: int | None
    score: float | None
    error_code: str | None
    charged: bool
    carried_over: bool
    review: Review | None  # an owner sees only a disqualification
    review_reason: str
    rerun: str | None = None  # `queued` or `running` during a re-run; for organisers only
    created_at: datetime

    @property
    def active(self) -> bool:
        return self.status in ("queued", "running")


class RunResults(BaseModel):
    check: Check | None  # always made on public data
    report: Result | RedactedResult | None
    progress: Progress | None


class PastRun(RunResults):
    kind: RunKind
    state: str
    stands: bool  # whether this is the submission's current run
    fault: str | None
    created_at: datetime

    @property
    def outcome(self) -> str:
        last = self.report or self.check
        if self.state != "done" or self.fault or not last:
            return self.fault or self.state
        accuracy = self.report and self.report.accuracy
        return last.status if accuracy is None else f"{accuracy:.2%}"


class SubmissionDetail(SubmissionSummary, RunResults):
    result: dict[str, Any] | None
    started: bool  # whether grading has begun; after that, cancelling does not return the attempt
    history: list[PastRun]  # for organisers


def viewer_of(user: User | None) -> Viewer:
    """Returns the user's role for disclosure. None means `kit admin`, which is an organiser."""
    return "organiser" if user is None or user.organiser else "submitter"


def find(db: Session, user: User | None, given: str) -> Submission:
    """Finds a submission by its id, or by the first 8 or more characters of it.

    For a participant, someone else's submission is reported as not found.
    """
    found: list[Submission] = []
    if re.fullmatch("[0-9a-f-]{8,36}", given := given.strip().lower()):
        highest = given + "ffffffff-ffff-ffff-ffff-ffffffffffff"[len(given) :]
        query = select(Submission).where(Submission.uuid.between(given, highest))
        if user and not user.organiser:
            query = query.filter_by(user_id=user.id)
        found = list(db.scalars(query.limit(2)))
    if not found:
        raise Refusal("not_found", "There is no such submission.")
    if len(found) > 1:
        raise Refusal("not_found", "Two submissions begin like that; give more of the id.")
    return found[0]


def matching(db: Session, name: str, **wanted: str | int) -> list[ColumnElement[bool]]:
    """Builds `listing` filters from a submitter's name and column values, ignoring empty ones."""
    which = [_has(column, value) for column, value in wanted.items() if value]
    return [*which, Submission.user_id == accounts.named(db, name).id] if name else which


def _has(column: str, value: str | int) -> ColumnElement[bool]:
    if (column, value) == ("status", "active"):  # includes submissions that are being re-run
        return Submission.id.in_(select(SubmissionRun.submission_id).where(queue.UNFINISHED))
    return Submission.__table__.c[column] == value


def containing(text: str) -> ColumnElement[bool]:
    """Builds a `listing` filter for an id's prefix, or part of a name, label or file name."""
    text = " ".join(text.split())
    people = select(User.id).where(User.folded_name.contains(names.fold(text), autoescape=True))
    return or_(
        Submission.user_id.in_(people),
        Submission.uuid.startswith(text.lower(), autoescape=True),
        Submission.label.icontains(text, autoescape=True),
        Submission.filename.icontains(text, autoescape=True),
    )


def listing(
    db: Session,
    viewer: Viewer,
    *which: ColumnElement[bool],
    board_of: int | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> list[SubmissionSummary]:
    """Lists the matching submissions, newest first.

    With `board_of`, it lists the entries on that season's leaderboard instead, in rank order.
    """
    order = board.ORDER if board_of else [Submission.id.desc()]
    query = board.best(board_of) if board_of else select(Submission)
    page = query.with_only_columns(Submission.id).where(*which).order_by(*order)
    page = page.limit(limit).offset(offset)
    rows = select(_LISTED).join(Submission.run).join(Submission.user)
    rows = rows.where(Submission.id.in_(page.correlate(None))).order_by(*order)
    found = [summary(db, viewer, each) for each in db.scalars(rows)]
    reruns = _reruns(db, viewer)
    for each in found:
        each.rerun = reruns.get(each.id)
    return found


def _reruns(db: Session, viewer: Viewer) -> dict[str, str]:
    """Returns the state of each unfinished re-run, by submission id. Only organisers get any."""
    if viewer != "organiser":
        return {}
    unfinished = select(Submission.uuid, SubmissionRun.state).join_from(SubmissionRun, Submission)
    return dict(db.execute(unfinished.where(queue.UNFINISHED, ~SubmissionRun.is_current)).all())


def summary(db: Session, viewer: Viewer, submission: Submission) -> SubmissionSummary:
    run = submission.run
    state: State = "checking" if run.stage == "check" else "running"
    if submission.status != "active":
        state = submission.status
    elif run.state == "queued":
        state = "queued"
    told = viewer == "organiser" or submission.review == "disqualified"
    return SubmissionSummary(
        id=submission.uuid,
        run_id=run.uuid,
        submitter=submission.user.name,
        filename=submission.filename,
        label=submission.label,
        source_sha256=submission.sha256,
        season=submission.season_id,
        tier=submission.tier,
        dataset_id=submission.dataset,
        dataset_label=submission.dataset,
        manifest_name=f"season-{submission.season_id}/{submission.dataset}",
        budget_seconds=submission.seconds,
        status=_OFFICIAL.get(state, "failed"),
        state=state,
        queue_position=queue.position(db, run) if state == "queued" else None,
        score=submission.accuracy,
        error_code=submission.error_code,
        charged=submission.charged,
        carried_over=submission.carried_from is not None,
        review=submission.review if told else None,
        review_reason=submission.review_reason if told else "",
        created_at=submission.created_at,
    )


def _report(viewer: Viewer, run: SubmissionRun) -> RunResults:
    tier = tiers()[run.submission.tier]
    report = disclose(Result.model_validate(run.result), tier, viewer) if run.result else None
    if run.is_current and run.submission.error_code == "failed" and viewer != "organiser":
        # If the grader died and left no result, the owner sees the same failure as for any other.
        isolation = Check.model_validate(run.checked or {}).isolation or "bubblewrap"
        report = redacted_failure(isolation)
    progress = run.progress if shows_details(tier, viewer) else None
    return RunResults.model_validate({"check": run.checked, "report": report, "progress": progress})


def detail(db: Session, viewer: Viewer, submission: Submission) -> SubmissionDetail:
    shown = _report(viewer, submission.run)
    history = [
        PastRun(
            **dict(_report(viewer, run)),
            kind=run.kind,
            state=run.state,
            stands=run.is_current,
            fault=run.fault,
            created_at=run.created_at,
        )
        for run in (submission.runs if viewer == "organiser" else [])
    ]
    listed = summary(db, viewer, submission)
    listed.rerun = _reruns(db, viewer).get(submission.uuid)
    return SubmissionDetail(
        **dict(listed),
        **dict(shown),
        result=_official_result(submission, shown.report),
        started=submission.run.started_at is not None,
        history=history,
    )


def _official_result(submission: Submission, report: object) -> dict[str, Any] | None:
    if submission.accuracy is None:
        return None
    result: dict[str, Any] = {"score": {"mean_exact_accuracy": submission.accuracy}}
    if isinstance(report, Result) and not tiers()[submission.tier].secret:
        certified = {name: ladder.certified for name, ladder in report.ladders.items()}
        result["depth_profile"] = {
            "max_certified_time_steps": certified.get("seen_n"),
            "ood_n_max_certified_time_steps": certified.get("unseen_n"),
        }
    return result


def metrics(shown: SubmissionDetail) -> str:
    """Returns a run's metrics in the official JSON Lines format.

    Training accuracy is null, since the trainer does not measure it.
    """
    if tiers()[shown.tier].secret:
        raise Refusal("not_found", "Hard has no metrics.")
    if shown.state != "scored" or not isinstance(result := shown.report, Result):
        raise Refusal("conflict", "There are metrics only once a run has succeeded.")

    def lines() -> Iterator[dict[str, object]]:
        for step, seconds, loss in shown.progress.curve if shown.progress else ():
            point = {"step": step, "elapsed_seconds": seconds, "loss": loss}
            yield {"type": "train", **point, "exact_accuracy": None}
        for split, score in result.splits.items():
            yield {"type": "evaluation", "split": split, "exact_accuracy": score.accuracy}
        totals = result.model_dump(include={"steps", "train_seconds", "final_loss", "parameters"})
        yield {"type": "summary", "mean_exact_accuracy": result.accuracy, **totals}

    return "".join(json.dumps(line) + "\n" for line in lines())
