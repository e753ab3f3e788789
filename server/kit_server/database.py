"""Transactions and migrations. `sqlite` and `postgres` hold all that is particular to either.

Writers take turns from their first statement, across processes too, so a count made in `write()`
holds at its commit. A commit is on the disk before it returns.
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
    """The transaction may be tried again. Unless its connection was lost, it did not happen."""


class DiskError(StorageError):
    """The disk is full or failing."""


class Database(ABC):
    reads_wait = False  # for a network, or a restore

    def __init__(self, engine: Engine, writer: Engine, folder: Path, place: str) -> None:
        self.engine, self._writer = engine, writer
        self.folder = folder  # for what the server keeps in files
        self.place = place  # to show people
        self._turn = threading.Lock()  # quicker than the database's own, and holds no connection
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def read(self) -> Session:
        """A consistent snapshot, which never waits for a writer."""
        return Session(self.engine)

    @contextmanager
    def write(self) -> Iterator[Session]:
        with self._turn, Session(self._writer, expire_on_commit=False) as db, db.begin():
            yield db

    def schema(self) -> str | None:
        """None if it is empty."""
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
        """Fills an empty file with one moment of it, as a SQLite database."""

    @abstractmethod
    def replace_with(self, file: Path, prepare: Callable[[], None]) -> None:
        """Replaces it all at once with a SQLite file of this release's schema.

        `prepare` is called first, when no one else can write any more, and may change the file.
        """
