"""The public leaderboard: each entrant's best Hard accuracy in a season.

A tie goes to the earlier upload.
"""

import threading
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any, TypedDict

from pydantic import TypeAdapter
from sqlalchemy import ColumnElement, Select, bindparam, select
from sqlalchemy.orm import Session, aliased, contains_eager

from kit_server import details, seasons
from kit_server.database import Database
from kit_server.details import Details
from kit_server.seasons import RANKED, Terms
from kit_server.tables import Contest, Credit, Season, Submission, User


class Entry(TypedDict):
    rank: int
    submitter: str
    accuracy: float
    submitted_at: datetime


ENTRIES = TypeAdapter(list[Entry])


def _ranked(entry: type[Submission], season_id: int) -> ColumnElement[bool]:
    return (
        (entry.season_id == season_id)
        & (entry.tier == RANKED)
        & entry.accuracy.is_not(None)
        & (entry.review != "pending")
        & (entry.review != "disqualified")
    )


ORDER = Submission.accuracy.desc(), Submission.id


def best(season_id: int) -> Select[Any, Any, Any]:
    """Builds the query for each entrant's best entry. It costs one index seek for each account."""
    own = aliased(Submission)
    top = select(own.id).where(own.user_id == User.id, _ranked(own, season_id))
    first = top.order_by(own.accuracy.desc(), own.id).limit(1).correlate(User).scalar_subquery()
    columns = select(User.name, Submission.accuracy, Submission.created_at)
    return columns.join_from(User, Submission, Submission.id == first).where(~User.banned)


def entries(db: Session, season_id: int) -> list[Entry]:
    rows = db.connection().execute(best(season_id).order_by(*ORDER)).all()
    return [
        Entry(rank=rank, submitter=name, accuracy=accuracy, submitted_at=time)
        for rank, (name, accuracy, time) in enumerate(rows, 1)
    ]


def records(db: Session, season_id: int) -> list[tuple[datetime, float]]:
    """Returns the time and accuracy of each upload that beat all earlier ones.

    Together, the queries make one pass over an index.
    """
    better = (
        select(Submission.id, Submission.created_at, Submission.accuracy)
        .join(User)
        .where(_ranked(Submission, season_id), ~User.banned)
        .where(Submission.id > bindparam("after"), Submission.accuracy > bindparam("above"))
        .order_by(Submission.id)
        .limit(1)
    )
    found: list[Any] = []
    position = {"after": 0, "above": -1}
    while row := db.connection().execute(better, position).first():
        found.append((row.created_at, row.accuracy))
        position = {"after": row.id, "above": row.accuracy}
    return found


def credits(db: Session) -> list[Credit]:
    query = select(Credit).join(User).options(contains_eager(Credit.user))
    return list(db.scalars(query.where(~Credit.withdrawn, ~User.banned).order_by(Credit.id.desc())))


@dataclass(frozen=True, kw_only=True)
class Board:
    details: Details
    season: Season
    seasons: list[Season]
    terms: list[Terms]
    is_current: bool
    entries: list[Entry]
    records: tuple[tuple[datetime, float], ...]
    credits: list[Credit]
    pages: dict[int, str] = field(default_factory=dict)  # rendered HTML, by page number

    @cached_property
    def json(self) -> bytes:
        return ENTRIES.dump_json(self.entries)

    @cached_property
    def by_name(self) -> dict[str, Entry]:
        return {entry["submitter"]: entry for entry in self.entries}


class Boards:
    """Caches leaderboards until the contest's revision changes."""

    _REVISION = select(Contest.revision)

    def __init__(self, database: Database) -> None:
        self.database, self._building = database, threading.Lock()
        self._kept: dict[int | None, tuple[str, Board]] = {}

    def get(self, number: int | None) -> Board:
        with self.database.engine.connect() as connection:
            revision = connection.scalars(self._REVISION).one()
            with self._building:  # so that concurrent requests build it only once
                kept_at, board = self._kept.get(number, (None, None))
                if not board or kept_at != revision:
                    with Session(connection) as db:
                        board = _build(db, seasons.numbered(db, number))
                    self._kept[number] = revision, board
        return board


def _build(db: Session, season: Season) -> Board:
    return Board(
        details=details.read(db),
        season=season,
        seasons=seasons.every(db),
        terms=seasons.terms(db, season),
        is_current=season is seasons.current(db),
        entries=entries(db, season.id),
        records=tuple(records(db, season.id)),
        credits=credits(db),
    )
