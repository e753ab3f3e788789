"""`python -I -S as_nobody.py PATH... -- COMMAND...`: root runs a command as the user `nobody`.

The command gets a file system that holds only /dev, /proc and the given paths. The folders above
those paths are made anew and open to everyone, so `nobody` can reach a Python that is under /root.

bubblewrap could do this, but Ubuntu's AppArmor profile denies every capability to the programs
that bubblewrap starts, and changing user takes two. This script starts before each sandbox, so it
imports only the standard library.
"""

import ctypes
import os
import sys
from pathlib import Path

NOBODY = 65534
NEW_ROOT = Path("/tmp")  # any folder that is sure to exist; only this process sees the mount
# From the kernel's headers.
CAP_KILL, CLONE_NEWNS, MNT_DETACH, PR_SET_NO_NEW_PRIVS = 5, 0x20000, 2, 38
MS_BIND, MS_REC, MS_SLAVE = 0x1000, 0x4000, 0x80000


def _call(name: str, *arguments: str | Path | int | None) -> None:
    converted = [
        os.fsencode(each) if isinstance(each, str | Path) else ctypes.c_ulong(each or 0)
        for each in arguments
    ]
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*converted) != 0:
        raise OSError(f"{name}: {os.strerror(ctypes.get_errno())}")


def _require_kill() -> None:
    """Raises OSError without CAP_KILL, which is needed to end a process that `nobody` owns."""
    effective = int(Path("/proc/self/status").read_bytes().split(b"CapEff:")[1].split()[0], 16)
    if not effective >> CAP_KILL & 1:
        raise OSError("root lacks CAP_KILL")


def _bind(descriptor: int, path: str) -> None:
    source, target = Path(f"/proc/self/fd/{descriptor}"), NEW_ROOT / path.lstrip("/")
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        target.mkdir(exist_ok=True)
    elif not target.exists():
        target.touch()
    _call("mount", source, target, None, MS_BIND | MS_REC, None)


def _enter_new_root(paths: list[str]) -> None:
    _call("unshare", CLONE_NEWNS)
    _call("mount", None, "/", None, MS_SLAVE | MS_REC, None)  # no mount reaches the host
    # Opened first, because the new root covers any path that lies under it.
    opened = {path: os.open(path, os.O_PATH) for path in ["/dev", "/proc", *paths]}
    _call("mount", "tmpfs", NEW_ROOT, "tmpfs", 0, "mode=755")
    os.umask(0o022)
    (NEW_ROOT / "tmp").mkdir()  # where bubblewrap builds the sandbox's root
    for path, descriptor in opened.items():
        _bind(descriptor, path)
    os.chdir(NEW_ROOT)
    _call("pivot_root", ".", ".")
    _call("umount2", ".", MNT_DETACH)  # the old root
    os.chdir("/")


def main(arguments: list[str]) -> None:
    split = arguments.index("--")
    paths, command = arguments[:split], arguments[split + 1 :]
    try:
        _require_kill()
        _enter_new_root(paths)
        _call("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        os.setgroups([])
        os.setgid(NOBODY)
        os.setuid(NOBODY)
        os.execv(command[0], command)
    except OSError as error:
        sys.exit(f"cannot run {command[0]} as nobody: {error}")


if __name__ == "__main__":
    main(sys.argv[1:])
