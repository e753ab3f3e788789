"""Measures and empties a scratch folder, which a runner may have filled in any way."""

import contextlib
import os
import secrets
import stat
from pathlib import Path

ENTRY_BYTES = 32 * 1024  # the least that a file counts for, which also bounds the time to count


def exceeds(folder: Path, limit: int) -> bool:
    """Returns whether the folder holds over `limit` bytes, or cannot be measured."""
    total, pending = 0, [str(folder)]
    try:
        while pending and total <= limit:
            with contextlib.suppress(FileNotFoundError), os.scandir(pending.pop()) as entries:
                for entry in entries:
                    with contextlib.suppress(FileNotFoundError):
                        total += max(ENTRY_BYTES, 512 * entry.stat(follow_symlinks=False).st_blocks)
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)
                    if total > limit:
                        break
    except OSError:
        return True
    return total > limit


def empty(folder: Path) -> None:
    """Deletes everything in the folder except mounts.

    Subfolders are moved to the top first, so that any depth of nesting can be deleted.
    """
    device = folder.stat().st_dev
    pending = [path for path in folder.iterdir() if path.lstat().st_dev == device]
    while pending:
        if not _enter(path := pending.pop()):
            path.unlink()
            continue
        for entry in list(path.iterdir()):
            if _enter(entry):
                pending.append(entry.rename(folder / secrets.token_hex(16)))
            else:
                entry.unlink()
        path.rmdir()


def remove(folder: Path) -> None:
    with contextlib.suppress(OSError):
        empty(folder)
        folder.rmdir()


def _enter(path: Path) -> bool:
    """Returns whether the path is a folder, and if so makes it accessible."""
    if is_folder := stat.S_ISDIR(path.lstat().st_mode):
        path.chmod(0o700)
    return is_folder
