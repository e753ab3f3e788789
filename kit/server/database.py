"""The database and its transactions. All that is particular to SQLite is here and in `backups`.

Writers take turns from their first statement, so a count made in `write()` holds at its commit.
A commit is on the disk before it returns.
"""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, create_engine, event, inspect, text
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.orm import Session

from kit.errors import UsageError

SCHEMA = "0001"  # the latest migration
BUSY_SECONDS = 30
_PRAGMAS = ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON", "cache_size = -32000")


class StorageError(OSError):
    """The transaction did not happen, and may be tried again."""


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():  # closing a file would drop the locks that this process has on it
            path.touch(0o600)
        self.engine = create_engine(
            URL.create("sqlite", database=str(path)),
            connect_args={"timeout": BUSY_SECONDS, "isolation_level": None},
            pool_size=8,
            max_overflow=-1,
            pool_use_lifo=True,  # the latest connection has the warmest cache
            hide_parameters=True,  # an error in the log must not quote a key
        )
        event.listen(self.engine, "connect", _configure)
        event.listen(self.engine, "begin", _begin)
        event.listen(self.engine, "handle_error", _explain)
        self._writer = self.engine.execution_options(immediate=True)
        self._turn = threading.Lock()  # SQLite's own waiting is by ever longer sleeps

    def read(self) -> Session:
        """A consistent snapshot, which never waits for a writer."""
        return Session(self.engine)

    @contextmanager
    def write(self) -> Iterator[Session]:
        with self._turn, Session(self._writer, expire_on_commit=False) as db, db.begin():
            yield db

    def migrate(self) -> None:
        with self.engine.connect() as connection:  # importing Alembic would slow every command
            stamped = inspect(connection).has_table("alembic_version")
            if stamped and connection.scalar(text("SELECT * FROM alembic_version")) == SCHEMA:
                return
        from alembic import command
        from alembic.config import Config
        from alembic.util import CommandError

        config = Config()
        config.set_main_option("script_location", "kit.server:migrations")
        with self.write() as db:
            config.attributes["connection"] = db.connection()
            try:
                command.upgrade(config, SCHEMA)
            except CommandError:
                raise UsageError("a newer kit wrote this database; upgrade this one") from None


def _configure(connection: sqlite3.Connection, _: object) -> None:
    for pragma in _PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def _begin(connection: Connection) -> None:
    immediate = connection.get_execution_options().get("immediate")
    connection.exec_driver_sql("BEGIN IMMEDIATE" if immediate else "BEGIN")


def _explain(context: ExceptionContext) -> None:
    error = context.original_exception
    cause = {
        sqlite3.SQLITE_FULL: "The server's disk is full",
        sqlite3.SQLITE_IOERR: "The server's disk is full or failing",
        sqlite3.SQLITE_BUSY: "The server's database is busy",
        sqlite3.SQLITE_CORRUPT: "The database is damaged",
        sqlite3.SQLITE_NOTADB: "The file is not a database",
    }.get(getattr(error, "sqlite_errorcode", 0) & 0xFF)
    if cause:
        raise StorageError(f"{cause}, so nothing was changed.") from error
