"""Starts a runner process, inside bubblewrap or bare, and ends it with all that it started."""

import contextlib
import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from kit import paths
from kit.errors import UsageError
from kit.judge import bubblewrap
from kit.judge.gpu import Gpu
from kit.judge.limits import Limits, descendants
from kit.judge.result import GradingError, Isolation
from kit.protocol import Role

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
_SENT_FROM_OUTSIDE = (9, 15)  # SIGKILL and SIGTERM; Windows has no name for the first
# All that a bare process inherits. Python needs these to start on some systems.
_INHERITED = ("PATH", "SYSTEMROOT", "APPDATA", "USERNAME", "LD_LIBRARY_PATH", "PYTHONUSERBASE")


@dataclass(frozen=True, kw_only=True)
class Host:
    """How sandboxes are run on this machine."""

    isolation: Isolation
    gpu: Gpu | None = None
    limits: Limits = field(default_factory=Limits)
    threads: int | None = None  # for a job that names no number, where it has not all the cores
    cgroup: bool = True  # where one is writable

    def rlimits(self) -> dict[str, int]:
        if sys.platform == "win32":
            return {}
        rlimits = {"RLIMIT_CORE": 0, "RLIMIT_FSIZE": self.limits.scratch_bytes}
        if self.isolation == "bubblewrap":  # counted per user namespace; a backstop for polling
            rlimits["RLIMIT_NPROC"] = 2 * self.limits.tasks
        return rlimits


def ensure_bytecode() -> None:
    """Some installers leave torch uncompiled, and a read-only sandbox would compile it each run."""
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        raise UsageError("torch is not installed; install it with: pip install torch")
    source = Path(spec.origin).parent / "_dynamo" / "utils.py"
    if (
        os.access(source.parent, os.W_OK)
        and not Path(importlib.util.cache_from_source(source)).exists()
    ):
        imports = "import kit.runner.session, kit.runner.train"
        subprocess.run([sys.executable, "-P", "-c", imports], capture_output=True)


class Child:
    def __init__(self, role: Role, host: Host, private: list[Path]) -> None:
        command = [sys.executable, "-P", "-m", "kit.runner", role]
        environment = _ENVIRONMENT | {"CUDA_VISIBLE_DEVICES": host.gpu.uuid if host.gpu else ""}
        if paths.PACKAGE.parent not in bubblewrap.site_folders():
            environment["PYTHONPATH"] = str(paths.PACKAGE.parent)
        self.scratch = None
        if host.isolation == "bubblewrap":
            command = bubblewrap.command(host.limits, host.gpu, private) + command
            environment |= bubblewrap.environment(host.gpu)
        else:
            self.scratch = tempfile.mkdtemp(prefix="kit-")
            environment |= {name: os.environ[name] for name in _INHERITED if name in os.environ}
            environment |= dict.fromkeys(("TMPDIR", "TEMP", "XDG_CACHE_HOME"), self.scratch)
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=environment,
            cwd=self.scratch,
            start_new_session=True,  # Ctrl-C goes to the judge, which then cleans up
        )
        self.root = psutil.Process(self.process.pid)
        self.family: list[psutil.Process] = []

    def crash(self) -> GradingError:
        """Returns the error that says how the process ended."""
        try:
            status = self.process.wait(1)
        except subprocess.TimeoutExpired:
            return GradingError("crash", "the process closed its pipe to the judge")
        number = -status if status < 0 else status - 128  # bubblewrap reports as a shell does
        if number not in signal.valid_signals():
            return GradingError("crash", f"the process exited with status {status}")
        message = f"the process was killed by signal {number} ({signal.strsignal(number)})"
        if killed := number in _SENT_FROM_OUTSIDE:
            message += "; the machine may have run out of memory"
        return GradingError("crash", message, killed=killed)

    def take_census(self) -> None:
        """If the runner dies, bubblewrap exits before its init does, and the link is lost."""
        self.family = descendants(self.root)

    def kill(self) -> None:
        """Returns once every process has gone."""
        victims = self.family + descendants(self.root)
        if not self.scratch:  # the first is bubblewrap's init: the kernel does the rest
            victims = victims[:1]
        for process in victims:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        patience = time.monotonic() + 30  # freeing a GPU's memory can take a while
        while any(map(is_alive, victims)) and time.monotonic() < patience:
            time.sleep(0.002)
        if victims and not self.scratch:  # let it reap the init, which may have no other reaper
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(1)
        if sys.platform != "win32":
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        self.process.wait()
        if self.scratch:
            shutil.rmtree(self.scratch, ignore_errors=True)


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
