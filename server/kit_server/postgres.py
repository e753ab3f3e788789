"""Stores a contest in PostgreSQL, which servers on any number of machines can share."""

import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import psycopg
from psycopg.errors import DiskFull, InsufficientPrivilege, LockNotAvailable, ReadOnlySqlTransaction
from sqlalchemy import (
    JSON,
    Connection,
    Row,
    Table,
    Text,
    cast,
    column,
    create_engine,
    event,
    insert,
    make_url,
    select,
    table,
)
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import ArgumentError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from sqlalchemy.pool import PoolProxiedConnection, QueuePool

from kit.errors import UsageError
from kit_server.database import BUSY_SECONDS, Database, DiskError, StorageError
from kit_server.sqlite import SQLite
from kit_server.tables import Base

_STORAGE_ERRORS = psycopg.OperationalError, ReadOnlySqlTransaction, InsufficientPrivilege
WRITE_LOCK = 0x6B6974  # the id of the advisory lock that a writer holds
CONNECTIONS = 20  # the most that one process opens
_SETTINGS = f"""
SET lock_timeout = '{BUSY_SECONDS}s';
-- Frees the write lock when its holder's machine has frozen or gone.
SET idle_in_transaction_session_timeout = '20s';
-- Every join is along an index. By hashing, the board would read every submission.
SET enable_hashjoin = off;
-- The default compression would take most of a restore.
SELECT set_config(name, 'lz4', false) FROM pg_settings
WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals)
"""


class _Pool(QueuePool):
    def connect(self) -> PoolProxiedConnection:
        try:
            return super().connect()
        except PoolTimeout as error:
            raise _as_storage_error(error) from error


class Postgres(Database):
    reads_wait = True

    def __init__(self, address: str, folder: Path) -> None:
        try:
            url = make_url(address)
        except (ArgumentError, ValueError):
            url = make_url("none://")
        if url.get_backend_name() not in ("postgresql", "postgres"):
            raise UsageError("a database's URL has the form postgresql://USER@HOST/NAME")
        engine = create_engine(
            url.set(drivername="postgresql+psycopg"),
            connect_args={"connect_timeout": 5, "tcp_user_timeout": 1000 * BUSY_SECONDS},
            isolation_level="REPEATABLE READ",
            poolclass=_Pool,
            pool_size=CONNECTIONS,
            max_overflow=0,
            pool_use_lifo=True,
            hide_parameters=True,  # an error in the log must not quote a key
        )
        # With READ COMMITTED, a writer sees everything committed before it got the write lock.
        writer = engine.execution_options(isolation_level="READ COMMITTED")
        event.listen(engine, "connect", _configure)
        event.listen(engine, "handle_error", _explain)
        event.listen(writer, "begin", _take_write_lock)
        place = f"the PostgreSQL database {url.database}" + (f" on {url.host}" if url.host else "")
        super().__init__(engine, writer, folder, place)

    def copy_to(self, file: Path) -> None:
        (copy := SQLite(file)).migrate()
        try:
            with self.engine.connect() as source, copy.write() as db:
                for kind in Base.metadata.sorted_tables:
                    columns = (column(c.name, Text if _is_json(c) else c.type) for c in kind.c)
                    statement = insert(table(kind.name, *columns))
                    for rows in _batches(source, kind):
                        db.execute(statement, [row._asdict() for row in rows])
        finally:
            copy.engine.dispose()

    def replace_with(self, file: Path, prepare: Callable[[], None]) -> None:
        self.migrate()
        backup, names = SQLite(file), ", ".join(Base.metadata.tables)
        try:
            with backup.engine.connect() as source, self.write() as db:
                raw = db.connection().connection.driver_connection
                assert isinstance(raw, psycopg.Connection)
                prepare()
                _lock(raw, names)
                raw.execute(f"TRUNCATE {names}")
                for kind in Base.metadata.sorted_tables:
                    _fill(raw, kind, source)
                raw.execute(f"ANALYZE {names}")
        except _STORAGE_ERRORS as error:
            raise _as_storage_error(error) from error
        finally:
            backup.engine.dispose()


def _is_json(column: Any) -> bool:
    return isinstance(column.type, JSON)


def _batches(source: Connection, kind: Table) -> Iterator[Sequence[Row[Any]]]:
    """Reads a table in batches. JSON is left as text, since parsing it would be slow."""
    columns = (cast(c, Text).label(c.name) if _is_json(c) else c for c in kind.c)
    query = select(*columns).order_by(*kind.primary_key).execution_options(yield_per=500)
    return source.execute(query).partitions()


def _lock(raw: psycopg.Connection[Any], names: str) -> None:
    """Locks all the tables at once, retrying until that succeeds or times out.

    Waiting for one table while holding another could deadlock with a reader.
    """
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            with raw.transaction():
                raw.execute(f"LOCK TABLE {names} NOWAIT")
            return
        except LockNotAvailable:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.005)


def _fill(raw: psycopg.Connection[Any], kind: Table, source: Connection) -> None:
    """Copies a table from the backup.

    FREEZE makes the rows visible even to readers with older snapshots, so none sees an empty table.
    """
    names = ", ".join(f'"{name}"' for name in kind.c.keys())  # noqa: SIM118
    with raw.cursor().copy(f"COPY {kind.name} ({names}) FROM STDIN (FREEZE)") as copy:
        for rows in _batches(source, kind):
            for row in rows:
                copy.write_row(row)
    if "id" in kind.c:
        sequence = f"pg_get_serial_sequence('{kind.name}', 'id')"
        # Never lower the sequence: that change would not be rolled back if the restore failed.
        raw.execute(
            f"SELECT setval({sequence}, greatest(max(id), nextval({sequence}))) FROM {kind}"
        )


def _configure(connection: psycopg.Connection[Any], _: object) -> None:
    connection.execute(_SETTINGS)
    connection.commit()


def _take_write_lock(connection: Connection) -> None:
    connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({WRITE_LOCK})")


def _explain(context: ExceptionContext) -> None:
    error = context.original_exception
    if context.is_disconnect or isinstance(error, _STORAGE_ERRORS):
        raise _as_storage_error(error) from error


def _as_storage_error(error: BaseException) -> StorageError:
    """Converts a driver's error into one that is safe to show to anyone.

    The original error names hosts and users, so it goes only to the log.
    """
    if isinstance(error, DiskFull):
        return DiskError("The server's disk is full, so nothing was changed.")
    if isinstance(error, LockNotAvailable | PoolTimeout):
        return StorageError("The server's database is busy, so nothing was changed.")
    if isinstance(error, ReadOnlySqlTransaction | InsufficientPrivilege):
        return StorageError(
            "The database is read-only (KIT_DATABASE_URL must name the primary, and a user who "
            "may write to it), so nothing was changed."
        )
    return StorageError("The server cannot reach its database.")
