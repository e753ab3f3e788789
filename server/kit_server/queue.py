"""The grading queue, stored in the `runs` table: which run goes next, and which slot has each run.

Scheduling is self-clocked fair queueing. Each tier has a queue class, and so do checks, slow checks
and organisers' re-runs. A run's virtual finish time is its own budget plus the virtual finish time
of the last run in its class, or of the front of the queue if its class is empty. The run with the
lowest goes next. Waiting classes therefore share time equally, such as 60 Easy runs to one Hard
run, and none starves.

A slot takes a run by making a claim, and must present that claim to report on it. Cancelling or
requeueing the run voids the claim, so a late report changes nothing.
"""

from collections.abc import Collection
from datetime import timedelta
from uuid import uuid4

from sqlalchemy import ColumnElement, func, insert, select, tuple_, update
from sqlalchemy.orm import Session

from kit_server.tables import Season, Submission, SubmissionRun, now

CHECK_SECONDS = 10.0  # how long a check usually takes
SLOW_SECONDS = 60.0
RERUNS = "reruns"
UNFINISHED = SubmissionRun.state.in_(["queued", "running"])


def _last_virtual_finish(db: Session, queue_class: str) -> float:
    """Returns the latest virtual finish time in a class or, if it is empty, the queue's lowest."""
    with db.no_autoflush:
        front = db.scalar(select(func.min(SubmissionRun.virtual_finish)).where(UNFINISHED))
        latest = select(func.max(SubmissionRun.virtual_finish)).where(UNFINISHED)
        last = db.scalar(latest.where(SubmissionRun.queue_class == queue_class))
    return last or front or 0.0


def _longest_free_check(db: Session, user_id: int) -> float:
    """Returns the seconds taken by the user's longest uncharged check in the last day.

    A check that hangs costs no attempt, so it lowers its owner's priority in the queue instead.
    """
    recent = (Submission.user_id == user_id) & (Submission.created_at > now() - timedelta(days=1))
    times = select(SubmissionRun.claimed_at, SubmissionRun.finished_at).join(Submission)
    with db.no_autoflush:
        rows = db.execute(times.where(recent, ~Submission.charged, SubmissionRun.stage == "check"))
    return max(((end - start).total_seconds() for start, end in rows if start and end), default=0)


def add(db: Session, run: SubmissionRun) -> None:
    """Queues a run for its current stage."""
    submission = run.submission
    queue_class, cost = submission.tier, submission.seconds
    if run.stage == "check":
        cost = max(CHECK_SECONDS, _longest_free_check(db, submission.user_id))
        queue_class = "slow checks" if cost > SLOW_SECONDS else "checks"
    if run.kind != "first" or submission.carried_from:
        queue_class = RERUNS
    run.virtual_finish = _last_virtual_finish(db, queue_class) + cost
    run.queue_class, run.state, run.claim = queue_class, "queued", None
    db.add(run)
    db.flush()


def add_carried(db: Session, submission_ids: list[int]) -> None:
    last = _last_virtual_finish(db, RERUNS)
    rows = [
        {
            "submission_id": submission_id,
            "queue_class": RERUNS,
            "virtual_finish": last + place * CHECK_SECONDS,
        }
        for place, submission_id in enumerate(submission_ids, 1)
    ]
    db.execute(insert(SubmissionRun), rows)


def first(db: Session, gpu: str = "") -> SubmissionRun | None:
    """Returns the next queued run that may use a GPU of this model."""
    waiting = select(SubmissionRun).join(Submission).join(Season)
    waiting = waiting.where(SubmissionRun.state == "queued", Season.gpu.in_(["", gpu]))
    return db.scalar(waiting.order_by(SubmissionRun.virtual_finish, SubmissionRun.id).limit(1))


def gpus_wanted(db: Session) -> set[str]:
    """Returns the GPU models that queued runs require. "" means any GPU."""
    waiting = select(Season.gpu).join_from(SubmissionRun, Submission).join(Season)
    return set(db.scalars(waiting.where(SubmissionRun.state == "queued").distinct()))


def position(db: Session, run: SubmissionRun) -> int:
    """Returns a queued run's position in the queue, counting from 1."""
    ahead = tuple_(SubmissionRun.virtual_finish, SubmissionRun.id) <= (run.virtual_finish, run.id)
    return db.scalars(select(func.count()).where(SubmissionRun.state == "queued", ahead)).one()


def counts(db: Session) -> dict[str, int]:
    by_state = select(SubmissionRun.state, func.count()).group_by(SubmissionRun.state)
    rows = db.execute(by_state.where(UNFINISHED))
    return {"queued": 0, "running": 0} | dict(rows.all())


def claim(db: Session, gpu: str = "") -> SubmissionRun | None:
    """Marks the next run for this GPU model as running under a new claim, and returns it."""
    if run := first(db, gpu):
        run.state, run.claim, run.claimed_at = "running", uuid4().hex, now()
        if run.stage == "grade":
            run.started_at = run.claimed_at
    return run


def held(db: Session, claim: str) -> SubmissionRun | None:
    """Returns the run that this claim holds, or None if the claim is void."""
    return db.scalar(select(SubmissionRun).filter_by(state="running", claim=claim))


def heartbeat(db: Session, claims: Collection[str]) -> dict[str, int]:
    """Records a heartbeat for these claims. Returns the heartbeat count of every running claim."""
    running = SubmissionRun.state == "running"
    own = update(SubmissionRun).where(running, SubmissionRun.claim.in_(claims))
    db.execute(own.values(beats=SubmissionRun.beats + 1))
    rows = db.execute(select(SubmissionRun.claim, SubmissionRun.beats).where(running))
    return {str(claim): beats for claim, beats in rows}


def requeue(db: Session, claims: Collection[str] | None = None) -> None:
    """Requeues the runs with these claims, or all running runs if `claims` is None.

    Each keeps its virtual finish time and its start time. A run that has started may have seen
    Hard's data, so cancelling it must still cost the attempt.
    """
    interrupted = update(SubmissionRun).filter_by(state="running")
    if claims is not None:
        interrupted = interrupted.where(SubmissionRun.claim.in_(claims))
    cleared = dict.fromkeys(["claim", "claimed_at", "progress"])
    db.execute(interrupted.values(state="queued", **cleared))


def cancel(db: Session, which: ColumnElement[bool]) -> int:
    """Cancels the unfinished runs that match, and returns how many there were.

    The attempt is given back if grading had not started.
    """
    ids = list(db.scalars(select(SubmissionRun.id).join(Submission).where(UNFINISHED, which)))
    chosen = SubmissionRun.id.in_(ids)
    current = select(SubmissionRun.submission_id).where(chosen, SubmissionRun.is_current)
    unstarted = current.where(SubmissionRun.started_at.is_(None))
    ended = update(Submission).values(status="cancelled", error_code="cancelled")
    db.execute(ended.where(Submission.id.in_(current)))
    db.execute(update(Submission).values(charged=False).where(Submission.id.in_(unstarted)))
    runs = update(SubmissionRun).where(chosen)
    db.execute(runs.values(state="done", claim=None, finished_at=now(), fault="Cancelled."))
    return len(ids)
