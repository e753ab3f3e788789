"""The limits on a sandbox, and two ways to enforce them: a cgroup, or polling its processes."""

import contextlib
import os
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import psutil

from kit.sandbox.processes import descendants

MIB, GIB = 2**20, 2**30
EXIT_SECONDS = 5  # a cgroup that is busy for longer is removed by a later judge


class LimitError(Exception):
    def __init__(
        self, code: Literal["memory_limit", "process_limit", "scratch_limit"], message: str
    ) -> None:
        super().__init__(message)
        self.code = code


def _memory() -> int:
    return min(32 * GIB, int(psutil.virtual_memory().total) * 2 // 3)


@dataclass(frozen=True, kw_only=True)
class Limits:
    # Elements in the checkpoint. Past it the run fails with too_many_parameters.
    elements: int = 500_000_000
    # Host memory of all its processes. Past it they are killed: memory_limit.
    memory_bytes: int = field(default_factory=_memory)
    # Processes and threads; torch starts a few for each core. Past it: process_limit.
    tasks: int = 256 + 4 * (os.cpu_count() or 1)
    # Each scratch folder. Past it writes fail, or the sandbox is killed: scratch_limit.
    scratch_bytes: int = 2 * GIB
    # Everything printed. Past it the sandbox is killed: output_limit.
    output_bytes: int = 64 * MIB

    def grace(self, budget: float) -> float:
        """Returns how long a runner may overrun a budget before it is killed for a timeout."""
        return 2 + budget / 100

    def out_of_memory(self) -> LimitError:
        return LimitError("memory_limit", f"it used over {self.memory_bytes / GIB:.1f} GiB")

    def out_of_tasks(self) -> LimitError:
        return LimitError("process_limit", f"it ran over {self.tasks} processes and threads")

    def out_of_scratch(self) -> LimitError:
        return LimitError("scratch_limit", f"it wrote over {self.scratch_bytes / MIB:g} MiB")


class TreeWatch:
    """Enforces the limits by polling the process tree. A burst can overshoot between polls."""

    name = "rlimits and polling"

    def __init__(self, root: psutil.Process, limits: Limits) -> None:
        self.root, self.limits = root, limits

    def check(self) -> None:
        tree = [self.root, *descendants(self.root)]
        if _total(tree, psutil.Process.num_threads) > self.limits.tasks:
            raise self.limits.out_of_tasks()
        # The resident size is quick to read, but counts a page once for each fork that shares it.
        sizes = _resident, _proportional
        if all(_total(tree, size) > self.limits.memory_bytes for size in sizes):
            raise self.limits.out_of_memory()

    def close(self) -> None:
        pass


def _total(tree: list[psutil.Process], measure: Callable[[psutil.Process], int]) -> int:
    total = 0
    for process in tree:
        with contextlib.suppress(psutil.Error):
            total += measure(process)
    return total


def _resident(process: psutil.Process) -> int:
    return int(process.memory_info().rss)


def _proportional(process: psutil.Process) -> int:
    try:
        return int(process.memory_full_info().pss)
    except (psutil.AccessDenied, AttributeError):  # only Linux has it
        return _resident(process)


class Cgroup:
    """Enforces the limits with a cgroup, version 1 or 2. Raises OSError if it cannot make one."""

    name = "cgroup"

    def __init__(self, root: psutil.Process, limits: Limits) -> None:
        self.limits = limits
        parents = _cgroup_parents()
        self.folders: dict[Path, Path] = {}
        try:
            for parent in set(parents):
                _remove_abandoned(parent)
                self.folders[parent] = Path(
                    tempfile.mkdtemp(prefix=f"kit-{os.getpid()}-", dir=parent)
                )
            self.memory, self.pids = (self.folders[parent] for parent in parents)
            self.unified = (self.memory / "memory.max").exists()
            caps = {"memory.max": limits.memory_bytes, "memory.swap.max": 0}
            if not self.unified:
                caps = {"memory.limit_in_bytes": limits.memory_bytes, "memory.swappiness": 0}
            for name, value in caps.items():
                if "swap" not in name or (self.memory / name).exists():
                    (self.memory / name).write_text(str(value))
            (self.pids / "pids.max").write_text(str(limits.tasks))
            for folder in self.folders.values():
                for process in [root, *descendants(root)]:
                    (folder / "cgroup.procs").write_text(str(process.pid))
        except OSError:
            self.close()
            raise

    def check(self) -> None:
        if _counter(self.pids / "pids.events", "max"):
            raise self.limits.out_of_tasks()
        events = "memory.events" if self.unified else "memory.oom_control"
        if _counter(self.memory / events, "oom_kill") and self._reached_memory_cap():
            raise self.limits.out_of_memory()

    def _reached_memory_cap(self) -> bool:
        """Returns whether the cgroup reached its own memory limit.

        `oom_kill` cannot tell, since it also counts kills made when the whole host is out of
        memory.
        """
        if self.unified:
            return bool(_counter(self.memory / "memory.events", "oom"))
        return bool(int((self.memory / "memory.failcnt").read_text()))

    def close(self) -> None:
        """Removes the cgroups. A killed process stays in them until its memory has been freed."""
        deadline = time.monotonic() + EXIT_SECONDS
        for folder in self.folders.values():
            while folder.exists() and time.monotonic() < deadline:
                try:
                    folder.rmdir()
                except OSError:
                    time.sleep(0.005)


def _cgroup_parents() -> tuple[Path, Path]:
    """Returns the folders in which to make the cgroups for memory and for tasks."""
    top = Path("/sys/fs/cgroup")
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    own = {kind: path.lstrip("/") for _, kind, path in (line.split(":", 2) for line in lines)}
    if "memory" in own and "pids" in own:
        return top / "memory" / own["memory"], top / "pids" / own["pids"]
    # Version 2 gives no controllers to the children of a group that holds processes.
    parent = top / Path(own.get("", "")).parent
    if not {"memory", "pids"} <= set((parent / "cgroup.subtree_control").read_text().split()):
        raise OSError("the memory and pids controllers are not delegated")
    return parent, parent


def _remove_abandoned(parent: Path) -> None:
    """Removes the empty cgroups that a killed judge left behind."""
    for folder in parent.glob("kit-[0-9]*-*"):
        with contextlib.suppress(OSError, ValueError):
            if not psutil.pid_exists(int(folder.name.split("-")[1])):
                folder.rmdir()


def _counter(path: Path, name: str) -> int:
    return int(dict(line.split() for line in path.read_text().splitlines()).get(name, 0))


def enforce(root: psutil.Process, limits: Limits, *, cgroup: bool) -> Cgroup | TreeWatch:
    if cgroup:
        with contextlib.suppress(OSError):
            return Cgroup(root, limits)
    return TreeWatch(root, limits)
