"""The contest in KIT_HOME."""

from pathlib import Path

from kit import paths
from kit.server import seasons
from kit.server.database import Database
from kit.server.tables import Contest


def location() -> Path:
    return paths.home() / "server" / "contest.sqlite"


def open_contest(path: Path | None = None) -> Database:
    """Creates it, or brings it up to this release."""
    database = Database(path or location())
    database.migrate()
    with database.write() as db:
        if not db.get(Contest, 1):
            db.add(Contest(id=1, revision=""))
            seasons.create_first(db)
    return database
