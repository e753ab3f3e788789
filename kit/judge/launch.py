"""Starts runners, and keeps their sandboxes for reuse. `kit.sandbox` describes the processes.

A sandbox is kept only if its fork server has cleaned up and its cgroup has hit no limit. Only this
process reuses it, and only for the same GPU, cores, limits and files. The server closes its
sandboxes between submissions, so two participants never share one.
"""

import atexit
import importlib.util
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from kit import paths
from kit.errors import UsageError
from kit.judge.gpu import Gpu
from kit.judge.limits import Cgroup, LimitError, Limits, TreeWatch, enforce
from kit.sandbox import Isolation, scratch, view
from kit.sandbox.processes import ForkServer, Spawner

# Each idle sandbox holds an imported torch, about 700 MB for a CUDA build.
MAX_IDLE = 2 + (os.cpu_count() or 1)
_ENVIRONMENT = {
    "PYTHONHASHSEED": "0",  # the order of a set must not differ between runs
    "PYTHONUNBUFFERED": "1",
    "PYTHONUTF8": "1",
    "PYTORCH_ENABLE_MPS_FALLBACK": "1",  # too late to set once torch is imported
    # glibc would hand each freed activation back to the kernel and fault it in again next step.
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
    # A waiting thread spins 100 times as long by default, which is ruinous on shared cores.
    "GOMP_SPINCOUNT": "3000",
    "TORCHINDUCTOR_COMPILE_THREADS": str(min(8, os.cpu_count() or 1)),  # each is a process
}


@dataclass(frozen=True, kw_only=True)
class Host:
    """How sandboxes are run on this machine."""

    isolation: Isolation
    gpu: Gpu | None = None
    limits: Limits = field(default_factory=Limits)
    threads: int | None = None  # the default for a job, when the host has only some of the cores
    cgroup: bool = True  # use a cgroup if one is writable
    program: tuple[str, ...] = ("-m", "kit.runner")  # the tests have one with a simulated GPU

    def rlimits(self) -> dict[str, int]:
        if sys.platform == "win32":
            return {}
        rlimits = {"RLIMIT_CORE": 0, "RLIMIT_FSIZE": self.limits.scratch_bytes}
        if self.isolation == "bubblewrap":  # counted per user namespace; a backstop for polling
            rlimits["RLIMIT_NPROC"] = 2 * self.limits.tasks
        return rlimits


def ensure_bytecode() -> None:
    """Compiles torch to bytecode if its installer did not.

    Otherwise a sandbox, which cannot write the bytecode, would compile torch in every run.
    """
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        raise UsageError("torch is not installed; install it with: pip install torch")
    source = Path(spec.origin).parent / "_dynamo" / "utils.py"
    if (
        os.access(source.parent, os.W_OK)
        and not Path(importlib.util.cache_from_source(source)).exists()
    ):
        imports = "from kit.runner.__main__ import preload; preload()"
        subprocess.run([sys.executable, "-P", "-c", imports], capture_output=True)


class Box:
    """One sandbox's processes, and the limits on them. Get one from `take`."""

    def __init__(self, host: Host, private: list[Path]) -> None:
        ensure_bytecode()
        self.host, self.key = host, _key(host, private)
        self.caps: Cgroup | TreeWatch | None = None
        self.launcher = (ForkServer if sys.platform == "linux" else Spawner)(
            host.isolation,
            list(host.program),
            _view(host.gpu, paths.home(), *private),
            host.limits.scratch_bytes,
            _ENVIRONMENT | {"CUDA_VISIBLE_DEVICES": host.gpu.uuid if host.gpu else ""},
        )

    def enforce_limits(self) -> None:
        """Applies the limits. Call it once a runner is ready, and before it gets submitted code."""
        cgroup = self.host.cgroup and self.host.isolation != "none"
        self.caps = self.caps or enforce(self.launcher.root, self.host.limits, cgroup=cgroup)

    def check_limits(self) -> None:
        if self.caps:
            self.caps.check()
        folder, limits = self.launcher.folder, self.host.limits
        if folder and sys.platform != "win32" and scratch.exceeds(folder, limits.scratch_bytes):
            raise limits.out_of_scratch()

    def release(self) -> None:
        """Ends the runner and its descendants, and keeps the sandbox if it can be reused."""
        dispose: Callable[[Box], None] = Box.close
        try:
            with suppress(LimitError):
                if self.launcher.end():
                    if isinstance(self.caps, Cgroup):  # its counters would fail the next runner too
                        self.caps.check()
                    dispose = _keep
        finally:
            dispose(self)

    def close(self) -> None:
        self.launcher.close()
        if self.caps:
            self.caps.close()


_idle: list[Box] = []
_lock = threading.Lock()


def take(host: Host, private: list[Path]) -> Box:
    """Returns an idle sandbox that fits, or else a new one."""
    key = _key(host, private)
    while True:
        with _lock:
            if box := next((box for box in _idle if box.key == key), None):
                _idle.remove(box)
        if not box:
            return Box(host, private)
        if box.launcher.process.poll() is None:
            return box
        box.close()


def warm_up(host: Host) -> None:
    """Starts a sandbox, which imports torch in the background while the caller carries on."""
    if sys.platform == "linux":
        _keep(take(host, []))


def close_idle() -> None:
    with _lock:
        closing, _idle[:] = list(_idle), []
    for box in closing:
        box.close()


def _keep(box: Box) -> None:
    with _lock:
        _idle.append(box)
        oldest = _idle.pop(0) if len(_idle) > MAX_IDLE else None
    if oldest:
        oldest.close()


def _key(host: Host, private: list[Path]) -> object:
    """Returns a value that is equal for sandboxes that can replace each other."""
    # A sandbox runs on the cores of the thread that started it.
    cores = os.sched_getaffinity(0) if sys.platform == "linux" else None
    limits = replace(host.limits, elements=0)  # the judge enforces this limit, not the sandbox
    files = _view(host.gpu, paths.home(), *private)
    return replace(host, threads=None, limits=limits), files, cores


@lru_cache(maxsize=64)
def _view(gpu: Gpu | None, *private: Path) -> view.View:
    return view.find(gpu.device_files() if gpu else None, private)


def _disown() -> None:
    """Forgets the idle sandboxes in a forked child, which must not use them or keep them alive."""
    global _lock
    _lock = threading.Lock()
    _idle.clear()


atexit.register(close_idle)
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_disown)
