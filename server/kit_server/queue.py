"""The queue, which is the `runs` table: who is next, and who holds what.

Each tier has a lane, and so have the checks and organisers' re-runs. A run's `turn` is that of the
last in its lane, or of the front of the queue, plus its own budget; the lowest turn goes next. So
waiting lanes share the time equally, 60 Easy runs to one Hard, and none starves (self-clocked fair
queueing).

A slot reports under the claim that it took. A claim is void once its run is cancelled or put back,
so a late report changes nothing.
"""

from collections.abc import Collection
from datetime import timedelta
from uuid import uuid4

from sqlalchemy import ColumnElement, func, insert, select, tuple_, update
from sqlalchemy.orm import Session

from kit_server.tables import Run, Season, Submission, now

CHECK_SECONDS = 10.0  # the usual
SLOW_SECONDS = 60.0
RERUNS = "reruns"
UNFINISHED = Run.state.in_(["queued", "running"])


def _last_turn(db: Session, lane: str) -> float:
    with db.no_autoflush:
        front = db.scalar(select(func.min(Run.turn)).where(UNFINISHED))
        last = db.scalar(select(func.max(Run.turn)).where(UNFINISHED, Run.lane == lane))
    return last or front or 0.0


def _longest_free_check(db: Session, user_id: int) -> float:
    """In the last day. A check that hangs costs no attempt, so it costs its owner's priority."""
    recent = (Submission.user_id == user_id) & (Submission.created_at > now() - timedelta(days=1))
    times = select(Run.claimed_at, Run.finished_at).join(Submission)
    with db.no_autoflush:
        rows = db.execute(times.where(recent, ~Submission.charged, Run.stage == "check"))
    return max(((end - start).total_seconds() for start, end in rows if start and end), default=0)


def add(db: Session, run: Run) -> None:
    """For the stage that it is at."""
    submission = run.submission
    lane, cost = submission.tier, submission.seconds
    if run.stage == "check":
        cost = max(CHECK_SECONDS, _longest_free_check(db, submission.user_id))
        lane = "slow checks" if cost > SLOW_SECONDS else "checks"
    if run.kind != "first" or submission.carried_from:
        lane = RERUNS
    run.turn = _last_turn(db, lane) + cost
    run.lane, run.state, run.claim = lane, "queued", None
    db.add(run)
    db.flush()


def add_carried(db: Session, submission_ids: list[int]) -> None:
    last = _last_turn(db, RERUNS)
    rows = [
        {"submission_id": submission_id, "lane": RERUNS, "turn": last + place * CHECK_SECONDS}
        for place, submission_id in enumerate(submission_ids, 1)
    ]
    db.execute(insert(Run), rows)


def first(db: Session, gpu: str = "") -> Run | None:
    """Of those that a GPU taken as this model may run."""
    waiting = select(Run).join(Submission).join(Season).where(Run.state == "queued")
    return db.scalar(waiting.where(Season.gpu.in_(["", gpu])).order_by(Run.turn, Run.id).limit(1))


def gpus_wanted(db: Session) -> set[str]:
    """The models that waiting runs require. "" is any."""
    waiting = select(Season.gpu).join_from(Run, Submission).join(Season)
    return set(db.scalars(waiting.where(Run.state == "queued").distinct()))


def position(db: Session, run: Run) -> int:
    """From 1."""
    ahead = tuple_(Run.turn, Run.id) <= (run.turn, run.id)
    return db.scalars(select(func.count()).where(Run.state == "queued", ahead)).one()


def counts(db: Session) -> dict[str, int]:
    rows = db.execute(select(Run.state, func.count()).where(UNFINISHED).group_by(Run.state))
    return {"queued": 0, "running": 0} | dict(rows.all())


def claim(db: Session, gpu: str = "") -> Run | None:
    if run := first(db, gpu):
        run.state, run.claim, run.claimed_at = "running", uuid4().hex, now()
        if run.stage == "grade":
            run.started_at = run.claimed_at
    return run


def held(db: Session, claim: str) -> Run | None:
    return db.scalar(select(Run).filter_by(state="running", claim=claim))


def beat(db: Session, claims: Collection[str]) -> dict[str, int]:
    """Shows that the holder of these lives. Returns the beats of every claim, whoever holds it."""
    running = Run.state == "running"
    db.execute(update(Run).where(running, Run.claim.in_(claims)).values(beats=Run.beats + 1))
    rows = db.execute(select(Run.claim, Run.beats).where(running))
    return {str(claim): beats for claim, beats in rows}


def put_back(db: Session, claims: Collection[str] | None = None) -> None:
    """These, or all that are running. Each keeps its turn, and its one charge: one that has
    started may have seen Hard's data, and cancelling it must not be free."""
    interrupted = update(Run).filter_by(state="running")
    if claims is not None:
        interrupted = interrupted.where(Run.claim.in_(claims))
    cleared = dict.fromkeys(["claim", "claimed_at", "progress"])
    db.execute(interrupted.values(state="queued", **cleared))


def cancel(db: Session, which: ColumnElement[bool]) -> int:
    """Ends the unfinished runs that match. The attempt is free until grading starts."""
    ids = list(db.scalars(select(Run.id).join(Submission).where(UNFINISHED, which)))
    standing = select(Run.submission_id).where(Run.id.in_(ids), Run.stands)
    unstarted = standing.where(Run.started_at.is_(None))
    ended = update(Submission).values(status="cancelled", error_code="cancelled")
    db.execute(ended.where(Submission.id.in_(standing)))
    db.execute(update(Submission).values(charged=False).where(Submission.id.in_(unstarted)))
    done = update(Run).values(state="done", claim=None, finished_at=now(), fault="Cancelled.")
    db.execute(done.where(Run.id.in_(ids)))
    return len(ids)
