"""The back end with no confinement, in which a runner has all of the user's rights.

The runner still gets only a few environment variables, and its own scratch folder.
"""

import os
from collections.abc import Callable

from kit.sandbox.view import View

ADVICE = ""
MOUNTED_SCRATCH: list[str] = []
# Python needs these to start on some systems.
_INHERITED = ("PATH", "SYSTEMROOT", "APPDATA", "USERNAME", "LD_LIBRARY_PATH", "PYTHONUSERBASE")


def missing() -> str | None:
    return None


def command(view: View, scratch_bytes: int) -> list[str]:
    return []


def environment(view: View, scratch: str) -> dict[str, str]:
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    return inherited | dict.fromkeys(("TMPDIR", "TEMP", "XDG_CACHE_HOME"), scratch)


def confinement(view: View, scratch: str) -> Callable[[], object]:
    return lambda: None
