"""Finds and opens the contest's database: SQLite in KIT_HOME, or PostgreSQL at KIT_DATABASE_URL."""

import os
from pathlib import Path

from kit import paths
from kit.errors import UsageError, needs_extra
from kit_server import seasons
from kit_server.database import Database, StorageError
from kit_server.sqlite import SQLite
from kit_server.tables import Contest

URL_VARIABLE = "KIT_DATABASE_URL"


def locate(*, must_exist: bool = False) -> Database:
    """Connects without migrating. The database may be out of date or damaged."""
    folder = paths.home() / "server"
    if url := os.environ.get(URL_VARIABLE, "").strip():
        database = _connect(url, folder)
    elif (file := folder / "contest.sqlite").exists() or not must_exist:
        database = SQLite(file)
    else:
        raise _missing(str(folder))
    if must_exist and not database.schema():
        raise _missing(database.place)
    return database


def _missing(place: str) -> UsageError:
    return UsageError(
        f"there is no contest in {place}. Check that KIT_HOME and {URL_VARIABLE} are set as they "
        "are for the server, or start a contest with `kit serve`"
    )


def _connect(url: str, folder: Path) -> Database:
    with needs_extra("postgres"):
        from kit_server.postgres import Postgres
    database = Postgres(url, folder)
    try:
        database.engine.connect().close()
    except StorageError as error:
        raise UsageError(f"{URL_VARIABLE}: {error.__cause__}") from None
    return database


def open_contest(database: Database | None = None) -> Database:
    """Opens the contest, creating it or migrating its schema if needed."""
    database = database or locate()
    database.migrate()
    with database.read() as db:  # read first, so a read-only contest can be listed and backed up
        if db.get(Contest, 1):
            return database
    with database.write() as db:
        if not db.get(Contest, 1):
            db.add(Contest(id=1, revision=""))
            seasons.create_first(db)
    return database
