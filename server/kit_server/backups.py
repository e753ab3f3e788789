"""A backup is one SQLite file with the whole contest in it, Hard's keys included.

It is the same for either database, so restoring one also moves a contest from one to the other.
The server may be running.
"""

import shutil
import tempfile
from pathlib import Path

from kit_server import audit, queue
from kit_server.database import Database
from kit_server.refusal import Refusal
from kit_server.sqlite import SQLite, is_sound
from kit_server.tables import now


def _folder(database: Database) -> Path:
    (folder := database.folder / "backups").mkdir(mode=0o700, exist_ok=True)
    return folder


def _stamp() -> str:
    return f"{now():%Y%m%d-%H%M%S-%f}"


def kept(database: Database) -> list[Path]:
    return sorted(_folder(database).glob("*.sqlite"), reverse=True)


def back_up(database: Database, target: Path | None = None) -> Path:
    """The file appears whole or not at all, and only its owner can read it."""
    target = target or _folder(database)
    if target.is_dir():
        target /= f"contest-{_stamp()}.sqlite"
    if target.exists():
        raise Refusal("conflict", f"{target} already exists.")
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        (partial := Path(scratch, "partial")).touch(0o600)
        database.copy_to(partial)
        return partial.replace(target)


def restore(database: Database, actor: str, backup: Path) -> Path | None:
    """Returns where what it replaced now is."""
    with tempfile.TemporaryDirectory(dir=database.folder) as scratch:
        shutil.copyfile(backup, path := Path(scratch, "restored"))
        if not is_sound(path):
            raise Refusal("invalid", f"{backup.name} is damaged, or is not a backup of a contest.")
        restored = SQLite(path)
        restored.migrate()
        replaced = _keep(database)
        with restored.write() as db:
            queue.put_back(db)
            audit.record(db, actor, "restore", backup.name, replaced.name if replaced else "")
        restored.engine.dispose()
        database.replace_with(path)
    return replaced


def _keep(database: Database) -> Path | None:
    if database.move_if_damaged(aside := _folder(database) / f"damaged-{_stamp()}"):
        return aside
    if not database.schema():
        return None
    database.migrate()
    return back_up(database)
