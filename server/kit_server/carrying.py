"""Chooses which entries a reset carries over to the new season, and queues them.

An entrant's best file on the leaderboard is carried over. So is any file that could still replace
it: their best file that awaits review, and every file that is being graded. If one of those is
later disqualified, the entrant still has their leaderboard file.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Row, exists, insert, select
from sqlalchemy.orm import Session

from kit_server import board, queue
from kit_server.seasons import RANKED
from kit_server.tables import Review, Season, Submission, SubmissionRun, User

_COPIED = Submission.user_id, Submission.sha256, Submission.filename, Submission.label
_COLUMNS = Submission.id, Submission.uuid, Submission.accuracy, User.name, *_COPIED


class Line(NamedTuple):
    name: str
    why: str
    uuid: str | None = None  # the submission that is carried over; None if the entrant is left out


@dataclass(frozen=True)
class CarryOver:
    files: list[tuple[Row[Any], str]]  # each with the reason, in upload order
    left_out: list[Line]

    @property
    def summary(self) -> str:
        entrants = len({file.user_id for file, _ in self.files})
        carried = f"{_count(len(self.files), 'file')} of {_count(entrants, 'entrant')}"
        left_out = _count(len(self.left_out), "entrant") if self.left_out else "nobody"
        return f"{carried}, leaving out {left_out}"

    @property
    def lines(self) -> list[Line]:
        """Lists the entrants who are left out, followed by the files that are carried over."""
        return self.left_out + sorted(Line(file.name, why, file.uuid) for file, why in self.files)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _with_review(review: Review) -> ColumnElement[bool]:
    """Matches submissions in this review state.

    It is a subquery so that SQLite uses the review index and does not scan the whole season.
    """
    return Submission.id.in_(select(Submission.id).filter_by(review=review).correlate(None))


def plan(db: Session, season_id: int) -> CarryOver:
    entered = (Submission.season_id == season_id) & (Submission.tier == RANKED)
    eligible = select(*_COLUMNS).join_from(Submission, User)
    eligible = eligible.where(entered, ~User.banned, Submission.review != "disqualified")
    best = {
        row.user_id: row for row in db.execute(board.best(season_id).with_only_columns(*_COLUMNS))
    }
    chosen = [(row, "on the board") for row in best.values()]

    # Each entrant's last row wins: their most accurate, or their latest if none has a score.
    waiting = eligible.where(_with_review("pending"))
    waiting = waiting.order_by(Submission.accuracy.nulls_first(), Submission.id)
    for row in {row.user_id: row for row in db.execute(waiting)}.values():
        ranked = best.get(row.user_id)
        if not ranked or row.accuracy is None or row.accuracy > ranked.accuracy:
            chosen.append((row, "awaiting review"))
    unfinished = select(SubmissionRun.submission_id).where(
        queue.UNFINISHED, SubmissionRun.kind != "recheck"
    )
    grading = eligible.where(Submission.id.in_(unfinished))
    chosen += [
        (row, "being graded") for row in db.execute(grading.where(Submission.accuracy.is_(None)))
    ]
    distinct = {(row.user_id, row.sha256): (row, why) for row, why in reversed(chosen)}

    barred = set(
        db.scalars(select(Submission.user_id).where(entered, _with_review("disqualified")))
    )
    has_entered = exists().where(Submission.user_id == User.id, entered)
    entrants = select(User.id, User.name, User.banned).where(has_entered).order_by(User.folded_name)
    carried = {user_id for user_id, _ in distinct}
    left_out = [
        Line(name, "banned" if banned else "disqualified" if who in barred else "no scored file")
        for who, name, banned in db.execute(entrants)
        if who not in carried
    ]
    return CarryOver(sorted(distinct.values(), key=lambda pair: pair[0].id), left_out)


def carry(db: Session, planned: CarryOver, new: Season) -> None:
    """Copies the planned files into the new season and queues them.

    They keep their upload order, so ties are broken as before.
    """
    fresh = {"season_id": new.id, "tier": RANKED, "dataset": RANKED, "charged": False}
    fresh["seconds"] = new.tiers[RANKED]["seconds"]
    rows = [
        {column.key: getattr(file, column.key) for column in _COPIED}
        | {"carried_from": file.id, **fresh}
        for file, _ in planned.files
    ]
    if rows:
        db.execute(insert(Submission), rows)
        carried = select(Submission.id).filter_by(season_id=new.id).order_by(Submission.id)
        queue.add_carried(db, list(db.scalars(carried)))
