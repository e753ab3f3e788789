"""Preserves the current accounts and audit log when a backup is restored.

Restoring old results must not revive a leaked key, lift a ban, lock out an organiser, or erase the
record of what organisers did. Form receipts are preserved too, so that a second click on Restore
does not restore again.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Row, delete, select
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from kit_server import queue
from kit_server.database import Database, StorageError
from kit_server.tables import AuditEntry, Receipt, Submission, User

_RIGHTS = ("key_hash", "key_prefix", "sign_outs", "organiser", "banned", "ban_reason")
Rows = Sequence[Row[*tuple[Any, ...]]]


@dataclass(frozen=True)
class Access:
    """The rows to preserve, without their ids. A table is None if it could not be read."""

    users: Rows | None
    audit: Rows | None
    receipts: Rows = ()

    @property
    def is_whole(self) -> bool:
        return self.users is not None and self.audit is not None


def read(database: Database) -> Access:
    with database.read() as db:
        receipts = db.execute(select(Receipt.__table__)).all()
        return Access(_rows(db, User), _rows(db, AuditEntry), receipts)


def salvage(damaged: Database) -> Access:
    """Reads the accounts and the audit log from a damaged database, where it can."""

    def readable(table: type[User | AuditEntry]) -> Rows | None:
        try:
            with damaged.read() as db:
                return _rows(db, table)
        except (StorageError, DBAPIError, TypeError, ValueError):  # the last two mean a bad value
            return None

    return Access(readable(User), readable(AuditEntry))


def _rows(db: Session, table: type[User | AuditEntry]) -> Rows:
    columns = (column for column in table.__table__.c if column.name != "id")
    return db.execute(select(*columns).order_by(table.id)).all()


def carry_into(db: Session, access: Access) -> None:
    """Merges the preserved accounts, audit log and receipts into a restored database."""
    _carry_accounts(db, access.users or [])
    queue.cancel(db, Submission.user_id.in_(select(User.id).where(User.banned)))
    known = set(_rows(db, AuditEntry))
    db.add_all(AuditEntry(**row._asdict()) for row in access.audit or [] if row not in known)
    db.execute(delete(Receipt))
    db.add_all(Receipt(**row._asdict()) for row in access.receipts)
    db.flush()


def _carry_accounts(db: Session, accounts: Rows) -> None:
    """Adds the accounts that the backup lacks, and updates the keys and rights of the others.

    In a backup from another deployment, the same name may belong to someone else. That account is
    left unchanged, unless the name belongs to an organiser in the current contest.
    """
    users = db.scalars(select(User)).all()
    by_name = {user.folded_name: user for user in users}
    by_github = {user.github_id: user for user in users if user.github_id}
    for row in accounts:
        user = by_github.get(row.github_id) or by_name.get(row.folded_name)
        if not user:
            db.add(User(**row._asdict()))
        elif row.created_at == user.created_at or row.organiser:
            github = ("github_id", "github_login") if row.github_id else ()
            for name in (*_RIGHTS, *github):
                setattr(user, name, getattr(row, name))
    db.flush()
