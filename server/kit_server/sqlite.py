"""Stores a contest in one SQLite file. This is the default, and the format of every backup."""

import shutil
import sqlite3
from collections.abc import Callable
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, create_engine, event
from sqlalchemy.engine import ExceptionContext

from kit_server.database import BUSY_SECONDS, Database, DiskError, StorageError

_PRAGMAS = ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON", "cache_size = -32000")
_RIGHTS = "(the kit must be able to write to the folder `server` in KIT_HOME, and to its files)"


class SQLite(Database):
    def __init__(self, path: Path) -> None:
        self.path = path
        engine = create_engine(
            URL.create("sqlite", database=str(path)),
            connect_args={"timeout": BUSY_SECONDS, "isolation_level": None},
            pool_size=8,
            max_overflow=-1,
            pool_use_lifo=True,  # the latest connection has the warmest cache
            hide_parameters=True,  # an error in the log must not quote a key
        )
        event.listen(engine, "connect", _configure)
        event.listen(engine, "begin", _begin)
        event.listen(engine, "handle_error", _explain)
        writer = engine.execution_options(immediate=True)
        super().__init__(engine, writer, path.parent, str(path.parent))
        if not path.exists():  # closing an existing file would drop this process's locks on it
            path.touch(0o600)

    def copy_to(self, file: Path) -> None:
        _copy(self.path, file)

    def replace_with(self, file: Path, prepare: Callable[[], None]) -> None:
        """Copies the file over the database, calling `prepare` after the first step of the copy.

        From that step on, the copy holds the write lock. If `prepare` changes the file, SQLite
        restarts the copy.
        """
        once = cache(prepare)

        def after_step(status: int, *_: int) -> None:
            if status == sqlite3.SQLITE_OK:  # it has the lock, and has not finished
                once()

        pages = max(1, file.stat().st_size // 2**18)  # about 64 steps
        _copy(file, self.path, pages=pages, progress=after_step)
        with closing(sqlite3.connect(self.path, timeout=BUSY_SECONDS)) as connection:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # saves the next writer the work

    def is_damaged(self) -> bool:
        return bool(self.path.stat().st_size) and not is_sound(self.path)

    def move_to(self, aside: Path) -> None:
        """Moves the database into `aside`, and leaves an empty file in its place.

        A restore needs this, because SQLite cannot copy from or into a damaged file.
        """
        self.engine.dispose()
        aside.mkdir(0o700, parents=True)
        for part in self.folder.glob(f"{self.path.name}*"):
            shutil.move(part, aside)  # the backups may be on another disk
        self.path.touch(0o600)


def is_sound(file: Path) -> bool:
    """Returns whether the file passes SQLite's integrity check and holds a contest."""
    try:
        with closing(sqlite3.connect(file)) as connection:
            sound = connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            return sound and bool(connection.execute("SELECT 1 FROM contest").fetchall())
    except sqlite3.DatabaseError:
        return False


def _copy(source: Path, target: Path, **options: Any) -> None:
    """Copies a database with SQLite's online backup, so either file may be in use."""
    try:
        with (
            closing(sqlite3.connect(source)) as reading,
            closing(sqlite3.connect(target, timeout=BUSY_SECONDS)) as writing,
        ):
            reading.backup(writing, **options)
    except sqlite3.Error as error:
        raise DiskError(f"The database could not be copied: {error}.") from None


def _configure(connection: sqlite3.Connection, _: object) -> None:
    for pragma in _PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def _begin(connection: Connection) -> None:
    immediate = connection.get_execution_options().get("immediate")
    connection.exec_driver_sql("BEGIN IMMEDIATE" if immediate else "BEGIN")


def _explain(context: ExceptionContext) -> None:
    error = context.original_exception
    known = {
        sqlite3.SQLITE_FULL: ("The server's disk is full", DiskError),
        sqlite3.SQLITE_IOERR: ("The server's disk is full or failing", DiskError),
        sqlite3.SQLITE_BUSY: ("The server's database is busy", StorageError),
        sqlite3.SQLITE_READONLY: (f"The database is read-only {_RIGHTS}", StorageError),
        sqlite3.SQLITE_CANTOPEN: (f"The database cannot be opened {_RIGHTS}", StorageError),
        sqlite3.SQLITE_CORRUPT: ("The database is damaged", StorageError),
        sqlite3.SQLITE_NOTADB: ("The file is not a database", StorageError),
    }.get(getattr(error, "sqlite_errorcode", 0) & 0xFF)
    if known:
        cause, kind = known
        raise kind(f"{cause}, so nothing was changed.") from error
