"""The contest: in KIT_HOME, or in the PostgreSQL database that KIT_DATABASE_URL names."""

import os

from kit import paths
from kit.errors import UsageError, needs_extra
from kit_server import seasons
from kit_server.database import Database, StorageError
from kit_server.sqlite import SQLite
from kit_server.tables import Contest

URL_VARIABLE = "KIT_DATABASE_URL"


def locate() -> Database:
    """As it is, which may be empty, out of date or damaged."""
    folder = paths.home() / "server"
    if not (url := os.environ.get(URL_VARIABLE, "").strip()):
        return SQLite(folder / "contest.sqlite")
    with needs_extra("postgres"):
        from kit_server.postgres import Postgres
    database = Postgres(url, folder)
    try:
        database.engine.connect().close()
    except StorageError as error:
        raise UsageError(f"{URL_VARIABLE}: {error.__cause__}") from None
    return database


def open_contest(database: Database | None = None) -> Database:
    """Creates it, or brings it up to this release."""
    database = database or locate()
    database.migrate()
    with database.read() as db:  # so that a read-only contest can be listed and backed up
        if db.get(Contest, 1):
            return database
    with database.write() as db:
        if not db.get(Contest, 1):
            db.add(Contest(id=1, revision=""))
            seasons.create_first(db)
    return database
