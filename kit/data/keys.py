"""Reads and creates secret keys. A key is a text file of at least 32 hexadecimal digits."""

import re
import secrets
from pathlib import Path

from filelock import FileLock

from kit import paths
from kit.errors import UsageError


def read_key(path: Path) -> str:
    if not path.is_file():
        raise UsageError(f"there is no key file {path}")
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(4096)
    key = "".join(text.split()).lower()
    if not re.fullmatch("[0-9a-f]{32,1024}", key):
        raise UsageError(
            f"{path} is not a key: it must be UTF-8 text of 32 to 1,024 hexadecimal digits, "
            "such as `openssl rand -hex 32` prints"
        )
    return key


def new_key() -> str:
    return secrets.token_hex(32)


def own_key(name: str = "hard.key") -> Path:
    """Returns the path of a key in KIT_HOME, creating it on first use for its owner alone."""
    path = paths.home() / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                paths.write_private(path, new_key() + "\n")
    return path
