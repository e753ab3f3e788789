"""Exports tables for organisers, as CSV or JSON. No export contains a key."""

from datetime import datetime
from typing import Any, Literal

from pydantic_core import to_json
from sqlalchemy import select
from sqlalchemy.orm import Session

from kit.pages.sheets import to_csv
from kit_server import board, seasons
from kit_server.refusal import Refusal
from kit_server.tables import AuditEntry, Submission, User

Table = Literal["leaderboard", "submissions", "audit"]
Format = Literal["csv", "json"]

_SUBMISSIONS = select(
    Submission.uuid.label("id"),
    User.name.label("submitter"),
    Submission.season_id.label("season"),
    *(Submission.tier, Submission.dataset, Submission.status, Submission.accuracy),
    *(Submission.error_code, Submission.review, Submission.review_reason, Submission.charged),
    *(User.banned, Submission.filename, Submission.label, Submission.sha256),
    Submission.created_at.label("submitted_at"),
).join_from(Submission, User)


def export(db: Session, table: Table, form: Format, season: int | None = None) -> bytes:
    """Exports a table. By default, it is the current leaderboard or all seasons' submissions."""
    if table == "audit" and season:
        raise Refusal("invalid", "The audit log covers all seasons, so leave out the season.")
    rows: list[Any]
    number = seasons.numbered(db, season).id
    if table == "leaderboard":
        names = list(board.Entry.__annotations__)
        rows = [entry.values() for entry in board.entries(db, number)]
    else:
        query = _SUBMISSIONS.where(Submission.season_id == number) if season else _SUBMISSIONS
        audit = select(AuditEntry.__table__).order_by(AuditEntry.id)
        result = db.execute(audit if table == "audit" else query.order_by(Submission.id))
        names, rows = list(result.keys()), list(result)
    if form == "json":
        return to_json([dict(zip(names, row, strict=True)) for row in rows], indent=2) + b"\n"
    return to_csv(
        names, ([v.isoformat() if isinstance(v, datetime) else v for v in r] for r in rows)
    )
