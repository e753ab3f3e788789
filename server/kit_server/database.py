"""The database interface: transactions and migrations. `sqlite` and `postgres` implement it.

Only one write transaction runs at a time, across all processes, so a count made inside `write()` is
still correct when it commits. A commit returns only once it is on disk.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import Engine, inspect, text
from sqlalchemy.orm import Session

from kit.errors import UsageError

SCHEMA = "0003"  # the latest migration
BUSY_SECONDS = 30


class StorageError(OSError):
    """The database is unavailable, and the transaction may be retried.

    The transaction had no effect, unless the connection was lost, in which case it may have.
    """


class DiskError(StorageError):
    """The disk is full or failing."""


class Database(ABC):
    reads_wait = False  # whether a read can block, on the network or during a restore

    def __init__(self, engine: Engine, writer: Engine, folder: Path, place: str) -> None:
        self.engine, self._writer = engine, writer
        self.folder = folder  # where the server keeps its files
        self.place = place  # describes the database in messages
        self._write_lock = (
            threading.Lock()
        )  # quicker than the database's lock, and holds no connection
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def read(self) -> Session:
        """Opens a read session on a consistent snapshot. It never waits for a writer."""
        return Session(self.engine)

    @contextmanager
    def write(self) -> Iterator[Session]:
        with self._write_lock, Session(self._writer, expire_on_commit=False) as db, db.begin():
            yield db

    def schema(self) -> str | None:
        """Returns the id of the last migration applied, or None if the database is empty."""
        with self.engine.connect() as connection:
            stamped = inspect(connection).has_table("alembic_version")
            return connection.scalar(text("SELECT * FROM alembic_version")) if stamped else None

    def migrate(self) -> None:
        if self.schema() == SCHEMA:  # importing Alembic would slow every command
            return
        from alembic import command
        from alembic.config import Config
        from alembic.util import CommandError

        config = Config()
        config.set_main_option("script_location", "kit_server:migrations")
        with self.write() as db:
            config.attributes["connection"] = db.connection()
            try:
                command.upgrade(config, SCHEMA)
            except CommandError:
                raise UsageError("a newer kit wrote this database; upgrade this one") from None

    @abstractmethod
    def copy_to(self, file: Path) -> None:
        """Writes a consistent snapshot of the database into an empty file, in SQLite's format."""

    @abstractmethod
    def replace_with(self, file: Path, prepare: Callable[[], None]) -> None:
        """Atomically replaces the database's contents with a SQLite file of the current schema.

        `prepare` is called first, once all other writers are locked out. It may change the file.
        """
