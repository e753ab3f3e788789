"""The append-only record of what organisers do."""

from uuid import uuid4

from sqlalchemy import or_, select, update
from sqlalchemy.orm import Session

from kit_server.tables import AuditEntry, Contest


def record(db: Session, actor: str, action: str, subject: str, detail: str = "") -> None:
    db.add(AuditEntry(actor=actor, action=action, subject=subject, detail=detail))
    board_changed(db)


def board_changed(db: Session) -> None:
    """Gives the contest a new revision, which invalidates every cached leaderboard.

    The revision is random, not a counter, so that restoring a backup cannot repeat one.
    """
    db.execute(update(Contest).values(revision=uuid4().hex))


def latest(db: Session, limit: int, offset: int = 0, containing: str = "") -> list[AuditEntry]:
    query = select(AuditEntry).order_by(AuditEntry.id.desc())
    if text := containing.strip():
        columns = AuditEntry.actor, AuditEntry.action, AuditEntry.subject, AuditEntry.detail
        query = query.where(or_(*(each.icontains(text, autoescape=True) for each in columns)))
    return list(db.scalars(query.limit(limit).offset(offset)))
