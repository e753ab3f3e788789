"""The Landlock back end, which needs no namespaces, no root and no system package.

Landlock decides which files a runner may open, and keeps it from reading other processes. The
system-call filter does all the rest, so that the oldest Landlock (Linux 5.13) confines as well as
the newest. The runner keeps its user, and gives up every capability.

The fork server is outside the sandbox, and each runner makes a Landlock domain of its own.
"""

import ctypes
import errno
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import landlockpy
from landlockpy import AccessFS, Ruleset

from kit.sandbox import syscalls
from kit.sandbox.view import View

ADVICE = "Landlock needs Linux 5.13 or later, with `landlock` among its security modules."
MOUNTED_SCRATCH: list[str] = []

_READ = AccessFS.READ_FILE | AccessFS.READ_DIR | AccessFS.EXECUTE
_WRITE = AccessFS.WRITE_FILE | AccessFS.TRUNCATE
_DEVICE = AccessFS.READ_FILE | _WRITE | AccessFS.IOCTL_DEV
_SCRATCH = ~(AccessFS.MAKE_CHAR | AccessFS.MAKE_BLOCK | AccessFS.IOCTL_DEV)
_DEVICES = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"]
# Not all of /proc, which shows the command line of every process.
_PROC = ["self", "cpuinfo", "meminfo", "stat", "version", "filesystems", "sys/vm", "sys/kernel"]
_GPU_PROC = ["driver", "devices", "modules"]
SYS = Path("/sys")
_GPU_SYS = ["devices/system", "module", "kernel/mm", "fs/cgroup"]
_PCI_IDENTITY = ["vendor", "device", "class"]
_CAPABILITY_VERSION = 0x20080522


def missing() -> str | None:
    try:
        return None if landlockpy.supported() else f"this kernel has no Landlock. {ADVICE}"
    except OSError as error:
        return f"this container's system-call filter refuses Landlock ({error.strerror})."


def command(view: View, scratch_bytes: int) -> list[str]:
    return []


def environment(view: View, scratch: str) -> dict[str, str]:
    # A pool of compilers needs semaphores in /dev/shm, which the whole machine shares.
    alone = {"TORCHINDUCTOR_COMPILE_THREADS": "1"}
    return view.variables | alone | {"HOME": scratch, "TMPDIR": scratch}


def confinement(view: View, scratch: str) -> Callable[[], object]:
    hidden = [Path(folder).resolve() for folder in view.hidden]
    readable = {Path(path).resolve() for path in view.readable}
    rules = [rule for path in readable - {SYS} for rule in _reading(path, hidden)]
    if SYS in readable:
        rules += _reading_as_root(SYS) if os.geteuid() == 0 else [(SYS, _READ)]
    rules += [(Path(device), _DEVICE) for device in [*_DEVICES, *view.devices]]
    rules += [(Path(scratch), _SCRATCH)]
    proc = [(Path("/proc", name), _READ) for name in _PROC + _GPU_PROC * bool(view.devices)]
    proc += [(Path("/proc/self/task"), _WRITE)]  # CUDA does not start if it cannot name its threads
    common, moves = syscalls.common(), landlockpy.abi_version() >= 2

    def confine() -> None:
        for path, _ in proc:  # left open, or /proc may replace the inode that a rule is tied to
            with suppress(FileNotFoundError):
                os.set_inheritable(os.open(path, os.O_PATH), True)
        with Ruleset() as ruleset:
            for path, access in rules + proc:
                with suppress(FileNotFoundError):
                    ruleset.allow_path(
                        path, access if path.is_dir() else access & ~AccessFS.READ_DIR
                    )
            ruleset.restrict()
        _drop_capabilities()
        syscalls.without_namespaces(gpu=bool(view.devices)).load()
        common.load()
        if not moves:
            os.replace = _or_copy(os.replace)

    return confine


def _reading(path: Path, hidden: list[Path]) -> Iterator[tuple[Path, AccessFS]]:
    """Yields the rules that make `path` readable, except for the hidden folders in it.

    A Landlock rule cannot exclude a subfolder. So a folder with a hidden one inside may only be
    listed, and each of its other entries gets its own rule.
    """
    if not any(path in folder.parents for folder in hidden):
        if path not in hidden:
            yield path, _READ
        return
    yield path, AccessFS.READ_DIR
    for entry in path.iterdir():
        if not entry.is_symlink():
            yield from _reading(entry, hidden)


def _reading_as_root(sysfs: Path) -> Iterator[tuple[Path, AccessFS]]:
    """Yields rules for only the parts of /sys that CUDA reads.

    Root could otherwise read the memory of every device there.
    """
    yield sysfs, AccessFS.READ_DIR
    yield from ((sysfs / name, _READ) for name in _GPU_SYS)
    for device in sysfs.glob("bus/pci/devices/*"):
        with suppress(OSError):
            nvidia = (device / "vendor").read_text().strip() == "0x10de"
            for path in device.iterdir() if nvidia else (device / name for name in _PCI_IDENTITY):
                if path.is_file() and path.stat().st_mode & stat.S_IROTH:
                    yield path, AccessFS.READ_FILE


def _drop_capabilities() -> None:
    """Drops every capability. Landlock has set no_new_privs, so `exec` cannot restore them."""
    header, sets = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()
    if ctypes.CDLL(None, use_errno=True).capset(header, sets) != 0:
        raise OSError(ctypes.get_errno(), "capset failed")


def _or_copy(replace: Callable[..., None]) -> Callable[..., None]:
    """Wraps `os.replace` so that it falls back to copying.

    Before Linux 5.19, Landlock lets no file move to another folder, which Triton's cache needs.
    """

    def replace_or_copy(src: str, dst: str, **options: Any) -> None:
        try:
            replace(src, dst, **options)
        except OSError as error:
            if error.errno != errno.EXDEV or options:
                raise
            shutil.move(src, dst)

    return replace_or_copy
