"""Submissions as a viewer may see them. The API, the pages and `kit admin` show nothing else.

The fields of the official API keep their names and meanings; ours stand beside them.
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
from kit.judge.disclosure import BareFailure, Sealed, Viewer, disclose, shows_details
from kit.judge.progress import Progress
from kit.judge.result import Check, Result
from kit_server import accounts, board, names, queue
from kit_server.refusal import Refusal
from kit_server.tables import Kind, Review, Run, Submission, User

State = Literal["queued", "checking", "running", "scored", "rejected", "failed", "cancelled"]
_OFFICIAL = {"queued": "queued", "checking": "queued", "running": "running", "scored": "succeeded"}
_LISTED: Bundle[Any] = Bundle(  # reads as a Submission does, at a fraction of the cost
    "submission",
    *Submission.__table__.c,
    Bundle("run", Run.id, Run.uuid, Run.stage, Run.state, Run.turn),
    Bundle("user", User.name),
)


class Summary(BaseModel):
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
    review: Review | None  # a participant learns only of a disqualification
    review_reason: str
    rerun: str | None = None  # for organisers: `queued` or `running`, if they have ordered one
    created_at: datetime

    @property
    def active(self) -> bool:
        return self.status in ("queued", "running")


class Report(BaseModel):
    check: Check | None  # made on public data
    report: Result | Sealed | None
    progress: Progress | None


class PastRun(Report):
    kind: Kind
    state: str
    stands: bool
    fault: str | None
    created_at: datetime

    @property
    def outcome(self) -> str:
        last = self.report or self.check
        if self.state != "done" or self.fault or not last:
            return self.fault or self.state
        accuracy = self.report and self.report.accuracy
        return last.status if accuracy is None else f"{accuracy:.2%}"


class Detail(Summary, Report):
    result: dict[str, Any] | None
    started: bool  # whether grading has begun, after which cancelling does not return the attempt
    history: list[PastRun]  # for organisers


def viewer_of(user: User | None) -> Viewer:
    """None is whoever runs `kit admin`."""
    return "organiser" if user is None or user.organiser else "submitter"


def find(db: Session, user: User | None, given: str) -> Submission:
    """By its id, or 8 or more characters from its start. Another's is as good as missing."""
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
    """For `listing`: the submitter's name and values of columns. An empty one matches all."""
    which = [_has(column, value) for column, value in wanted.items() if value]
    return [*which, Submission.user_id == accounts.named(db, name).id] if name else which


def _has(column: str, value: str | int) -> ColumnElement[bool]:
    if (column, value) == ("status", "active"):  # a re-run is in the queue too
        return Submission.id.in_(select(Run.submission_id).where(queue.UNFINISHED))
    return Submission.__table__.c[column] == value


def containing(text: str) -> ColumnElement[bool]:
    """For `listing`: the start of an id, or part of a submitter's name, a label or a file name."""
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
) -> list[Summary]:
    """Newest first; or the entries on the board of the season `board_of`, in its order."""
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
    """The state of each unfinished re-run, by its submission's id. Only organisers see them."""
    if viewer != "organiser":
        return {}
    unfinished = select(Submission.uuid, Run.state).join_from(Run, Submission)
    return dict(db.execute(unfinished.where(queue.UNFINISHED, ~Run.stands)).all())


def summary(db: Session, viewer: Viewer, submission: Submission) -> Summary:
    run = submission.run
    state: State = "checking" if run.stage == "check" else "running"
    if submission.status != "active":
        state = submission.status
    elif run.state == "queued":
        state = "queued"
    told = viewer == "organiser" or submission.review == "disqualified"
    return Summary(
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


def _report(viewer: Viewer, run: Run) -> Report:
    tier = tiers()[run.submission.tier]
    report = disclose(Result.model_validate(run.result), tier, viewer) if run.result else None
    if run.stands and run.submission.error_code == "failed" and viewer != "organiser":
        # The same when the grader itself died, and left no result to disclose.
        isolation = Check.model_validate(run.checked or {}).isolation or "bubblewrap"
        report = Sealed(status="failed", accuracy=None, error=BareFailure(), isolation=isolation)
    progress = run.progress if shows_details(tier, viewer) else None
    return Report.model_validate({"check": run.checked, "report": report, "progress": progress})


def detail(db: Session, viewer: Viewer, submission: Submission) -> Detail:
    shown = _report(viewer, submission.run)
    history = [
        PastRun(
            **dict(_report(viewer, run)),
            kind=run.kind,
            state=run.state,
            stands=run.stands,
            fault=run.fault,
            created_at=run.created_at,
        )
        for run in (submission.runs if viewer == "organiser" else [])
    ]
    listed = summary(db, viewer, submission)
    listed.rerun = _reruns(db, viewer).get(submission.uuid)
    return Detail(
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


def metrics(shown: Detail) -> str:
    """The official JSON Lines. The trainer measures no accuracy as it goes, so that is null."""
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
