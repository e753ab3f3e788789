"""Backs up and restores a contest. Both are safe while the server is running.

A backup is one SQLite file that holds the whole contest, including Hard's keys. The format is the
same for SQLite and PostgreSQL, so a restore can also move a contest from one to the other.
"""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from filelock import FileLock

from kit_server import access, audit, queue
from kit_server.database import Database, StorageError
from kit_server.refusal import Refusal
from kit_server.sqlite import SQLite, is_sound
from kit_server.tables import now

_SCRATCH = "tmp-kit-"  # the prefix of a folder that holds an unfinished copy


class Restored(NamedTuple):
    replaced: Path | None  # where the replaced contest was saved
    kept_access: bool  # False if its accounts or its audit log could not be read


def _folder(database: Database) -> Path:
    (folder := database.folder / "backups").mkdir(mode=0o700, exist_ok=True)
    return folder


def _stamp() -> str:
    return f"{now():%Y%m%d-%H%M%S-%f}"


def kept(database: Database) -> list[Path]:
    """Returns the backups in the server's own folder, newest first."""
    return sorted(_folder(database).glob("*.sqlite"), reverse=True)


@contextmanager
def _scratch_file(database: Database, parent: Path) -> Iterator[Path]:
    """Yields an empty private file, in a folder that is locked for as long as it is in use."""
    remove_leftovers(database)
    _remove_unlocked(parent, f"{_SCRATCH}*")
    with (
        tempfile.TemporaryDirectory("", _SCRATCH, parent, ignore_cleanup_errors=True) as folder,
        FileLock(Path(folder, "lock")),
    ):
        (file := Path(folder, "partial")).touch(0o600)
        yield file


def remove_leftovers(database: Database) -> None:
    """Removes the copies that a killed backup or restore left in the server's own folders."""
    for parent in (database.folder, database.folder / "backups"):
        _remove_unlocked(parent, "tmp*")  # the prefix that version 0.1.0 used


def _remove_unlocked(parent: Path, pattern: str) -> None:
    """Removes the scratch folders that match the pattern and are not locked.

    It searches for the copy inside the folder, because the copy is created only after the lock is
    taken. An empty folder may belong to a backup that is just starting.
    """
    for name in ("partial", "restored"):
        for copy in parent.glob(f"{pattern}/{name}"):
            with suppress(OSError), FileLock(copy.with_name("lock"), blocking=False):
                shutil.rmtree(copy.parent)


def back_up(database: Database, target: Path | None = None, *, check: bool = True) -> Path:
    """Writes a backup, and returns its path. Only the file's owner can read it.

    The file appears only once it is complete and, with `check`, has passed an integrity check.
    """
    target = target or _folder(database)
    if target.is_dir():
        target /= f"contest-{_stamp()}.sqlite"
    if target.exists():
        raise Refusal("conflict", f"{target} already exists.")
    if not target.parent.is_dir():
        raise Refusal("not_found", f"There is no folder {target.parent}.")
    with _scratch_file(database, target.parent) as partial:
        database.copy_to(partial)
        if check and not is_sound(partial):
            raise StorageError(
                "The database is damaged, so no backup was saved. Stop the server, and restore an "
                "earlier backup with `kit admin restore`."
            )
        return partial.replace(target)


def restore(database: Database, actor: str, backup: Path) -> Restored:
    with backup.open("rb") as file:
        return restore_from(database, actor, file, backup.name)


def restore_from(database: Database, actor: str, file: BinaryIO, name: str) -> Restored:
    """Restores a backup from an open file. `name` is used in messages and the audit log."""
    with _scratch_file(database, database.folder) as path:
        with path.open("wb") as copy:
            shutil.copyfileobj(file, copy, 2**20)
        if not is_sound(path):
            raise Refusal("invalid", f"{name} is damaged, or is not a backup of a contest.")
        (restored := SQLite(path)).migrate()
        replaced, salvaged = _set_aside(database)

        def bring_up_to_date() -> None:
            with restored.write() as db:
                queue.requeue(db)
                if replaced:
                    access.carry_into(db, salvaged or access.read(database))
                audit.record(db, actor, "restore", name, replaced.name if replaced else "")
            restored.engine.dispose()

        database.replace_with(path, bring_up_to_date)
    return Restored(replaced, not salvaged or salvaged.is_whole)


def _set_aside(database: Database) -> tuple[Path | None, access.Access | None]:
    """Saves the current contest, if there is one, and returns where it was saved.

    If the database is damaged, it also returns whatever accounts and audit log it can still read.
    """
    if isinstance(database, SQLite) and database.is_damaged():
        salvaged = access.salvage(database)
        database.move_to(aside := _folder(database) / f"damaged-{_stamp()}")
        return aside, salvaged
    if not database.schema():
        return None, None
    database.migrate()
    return back_up(database, check=False), None
