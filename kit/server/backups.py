"""A backup is one SQLite file with the whole contest in it, Hard's keys included.

Both directions use SQLite's online backup, so the server may be running.
"""

import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from kit.server import audit, queue
from kit.server.database import BUSY_SECONDS, Database, StorageError
from kit.server.refusal import Refusal
from kit.server.tables import now


def folder(database: Database) -> Path:
    return database.path.with_name("backups")


def kept(database: Database) -> list[Path]:
    return sorted(folder(database).glob("*.sqlite"), reverse=True)


def _copy(source: Path, target: Path) -> None:
    try:
        with (
            closing(sqlite3.connect(source)) as reading,
            closing(sqlite3.connect(target, timeout=BUSY_SECONDS)) as writing,
        ):
            reading.backup(writing)
    except sqlite3.Error as error:
        raise StorageError(f"The database could not be copied: {error}.") from None


def back_up(database: Database, target: Path | None = None) -> Path:
    """The file appears whole or not at all, and only its owner can read it."""
    if target is None:
        folder(database).mkdir(mode=0o700, exist_ok=True)
    target = target or folder(database)
    if target.is_dir():
        target /= f"contest-{now():%Y%m%d-%H%M%S-%f}.sqlite"
    if target.exists():
        raise Refusal(409, f"{target} already exists.")
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        (partial := Path(scratch, "partial")).touch(0o600)
        _copy(database.path, partial)
        return partial.replace(target)


def _is_sound(backup: Path) -> bool:
    try:
        with closing(sqlite3.connect(backup)) as connection:
            sound = connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            return sound and bool(connection.execute("SELECT 1 FROM contest").fetchall())
    except sqlite3.DatabaseError:
        return False


def restore(database: Database, actor: str, backup: Path) -> Path | None:
    """Returns where what it replaced now is."""
    with tempfile.TemporaryDirectory(dir=database.path.parent) as scratch:
        shutil.copyfile(backup, path := Path(scratch, "restored"))
        if not _is_sound(path):
            raise Refusal(400, f"{backup.name} is damaged, or is not a backup of a contest.")
        restored = Database(path)
        restored.migrate()
        replaced = _keep(database)
        with restored.write() as db:
            queue.put_back(db)
            audit.record(db, actor, "restore", backup.name, replaced.name if replaced else "")
        restored.engine.dispose()
        _copy(path, database.path)
    return replaced


def _keep(database: Database) -> Path | None:
    if not database.path.stat().st_size:
        return None
    if _is_sound(database.path):
        return back_up(database)
    # It is past copying from or into, so it is moved.
    (aside := folder(database) / f"damaged-{now():%Y%m%d-%H%M%S-%f}").mkdir(0o700, parents=True)
    for part in database.path.parent.glob(f"{database.path.name}*"):
        part.replace(aside / part.name)
    database.path.touch(0o600)
    return aside
