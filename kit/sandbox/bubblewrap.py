"""The bubblewrap back end: namespaces, and the system-call filter.

The sandbox has its own user, PID, network, IPC and mount namespaces, and may make no more. The fork
server is the init of the PID namespace. So no runner can signal it, and everything in the sandbox
ends when it does.

As root, bubblewrap would map the sandbox's user to root on the host. So `as_nobody.py` runs first.
It mounts the same paths where anyone can reach them (Python may live in /root), changes to the user
`nobody`, and replaces itself with the same bwrap command.
"""

import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from kit.sandbox import syscalls
from kit.sandbox.view import View, outermost, python_hops

ADVICE = (
    "bubblewrap must be version 0.8 or later and be allowed to make user namespaces; the kit's "
    "docs/sandbox.md covers Ubuntu 24.04. When root starts it, it runs as `nobody`, so "
    "Python's files must be world-readable, and /dev/nvidia* world-writable."
)
MOUNTED_SCRATCH = ["/tmp", "/dev/shm"]


def missing() -> str | None:
    if not shutil.which("bwrap"):
        return "bubblewrap is not installed. Install it: apt install bubblewrap"
    return None


def command(view: View, scratch_bytes: int) -> list[str]:
    bwrap = Path(shutil.which("bwrap") or "bwrap").resolve()
    readable = list(map(Path, view.readable))
    sized = ["--size", str(scratch_bytes), "--tmpfs"]
    # A Python can live under /tmp. A runner must not be able to change the folders that lead to it.
    folders = {folder for path in readable for folder in path.parents[:-1]}
    read_only = [str(folder) for folder in sorted(folders) if str(folder.parent) in MOUNTED_SCRATCH]
    sandbox = [
        *(str(bwrap), "--unshare-all", "--unshare-user", "--disable-userns", "--as-pid-1"),
        *("--cap-drop", "ALL", "--hostname", "sandbox", "--proc", "/proc", "--dev", "/dev"),
        *("--ro-bind", "/proc/sys", "/proc/sys"),  # a namespace's settings would outlast a runner
        *(word for folder in MOUNTED_SCRATCH for word in (*sized, folder)),
        *_each("--tmpfs", read_only),
        # bubblewrap would make the folders on the way private to their owner.
        *_each("--dir", list(map(str, sorted(folders)))),
        *_mounts(readable, view.devices),
        *_each("--tmpfs", view.hidden),
        *_each("--remount-ro", [*view.hidden, *read_only, "/dev", "/"]),
        *("--chdir", "/tmp", "--"),
    ]
    if os.geteuid() != 0:
        return sandbox
    # A bubblewrap from conda finds its libraries beside its own folder.
    needed = sorted(outermost([*readable, bwrap, bwrap.parent.parent / "lib"]))
    script = Path(__file__).with_name("as_nobody.py")
    return [sys.executable, "-I", "-S", str(script), *map(str, needed), "--", *sandbox]


def environment(view: View, scratch: str) -> dict[str, str]:
    return view.variables | {"HOME": scratch}


def confinement(view: View, scratch: str) -> Callable[[], object]:
    return syscalls.common().load


def _each(option: str, paths: list[str]) -> list[str]:
    return [word for path in paths for word in (option, path)]


def _mounts(readable: list[Path], devices: list[str]) -> list[str]:
    arguments = []
    links = set(filter(Path.is_symlink, python_hops()))  # kept, so that Python finds its prefix
    for path in readable:
        if path in links:
            arguments += ["--symlink", str(path.readlink()), str(path)]
        else:
            arguments += ["--ro-bind", str(path), str(path)]
    for device in devices:
        arguments += ["--dev-bind-try", device, device]
    return arguments
