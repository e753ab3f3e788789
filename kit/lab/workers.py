"""Runs many trials at once. A `Worker` performs one at a time, here or on a Ray cluster.

Here there is one for each GPU. No two share a CPU core, so none can eat into another's clock.
"""

import os
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Protocol, TypeVar

from kit.errors import GraderDied, UsageError
from kit.judge.gpu import Gpu, installed_gpus, visible_gpus
from kit.judge.hosts import shared
from kit.judge.launch import Host
from kit.lab.recording import Plan, record
from kit.lab.records import Run
from kit.lab.trials import Listener, machine, perform
from kit.protocol import DeviceType

if TYPE_CHECKING:
    from kit.cluster import Cluster

MAX_JOBS = 1000
TRIES = 3  # of a trial whose node is lost
Core = frozenset[int]  # its hardware threads
A = TypeVar("A")
T = TypeVar("T")


class Worker(Protocol):
    def __call__(
        self, function: Callable[[A, Host, Listener], T], argument: A, listener: Listener, /
    ) -> T:
        """Calls it on the worker's host. The listener is called often, and may raise."""

    @property
    def kind(self) -> object:
        """Equal for workers on which timed trials can be compared."""


@dataclass(frozen=True)
class LocalWorker:
    host: Host
    cores: tuple[Core, ...] = ()  # none: it has the machine to itself

    def __call__(
        self, function: Callable[[A, Host, Listener], T], argument: A, listener: Listener
    ) -> T:
        if not self.cores:
            return function(argument, self.host, listener)
        before = os.sched_getaffinity(0)
        os.sched_setaffinity(0, Core().union(*self.cores))  # this thread, and what it starts
        try:
            return function(argument, replace(self.host, threads=len(self.cores)), listener)
        finally:
            os.sched_setaffinity(0, before)

    @property
    def kind(self) -> object:
        gpu = self.host.gpu.name if self.host.gpu else ""
        return gpu, len(self.cores), machine(), version("torch")


@dataclass(frozen=True)
class RayWorker:
    """It holds a GPU only for the length of a trial, so others can share the cluster."""

    cluster: "Cluster"
    model: str | None  # None: a core
    fallback: bool = False  # a core was not asked for, but Ray counts no GPU

    def __call__(
        self, function: Callable[[A, Host, Listener], T], argument: A, listener: Listener
    ) -> T:
        if self.fallback:
            function = partial(_unless_gpu_is_broken, function)
        for _ in range(TRIES - 1):
            with suppress(GraderDied):
                return self.cluster.run(self.model, lambda: listener(""), function, argument)
        return self.cluster.run(self.model, lambda: listener(""), function, argument)

    @property
    def kind(self) -> object:
        return self.cluster.address, self.model, version("one-layer-kit")


def _unless_gpu_is_broken(
    function: Callable[[A, Host, Listener], T], argument: A, host: Host, listener: Listener
) -> T:
    """Runs on a node. Ray counts no GPU on one whose driver fails, so the node itself is asked."""
    installed_gpus()
    return function(argument, host, listener)


def ray_workers(address: str, device: str, jobs: int | None) -> tuple[DeviceType, list[Worker]]:
    """All on the cluster's commonest model of GPU, since trials on two could not be compared."""
    if device not in ("auto", "cuda", "cpu"):
        raise UsageError("with --ray, --device must be auto, cuda or cpu")
    if jobs is not None and not 1 <= jobs <= MAX_JOBS:
        raise UsageError(f"--jobs must be from 1 to {MAX_JOBS:,}")
    from kit.cluster import Cluster

    found = (cluster := Cluster(address)).capacity()
    if device == "cpu" or (device == "auto" and not found.gpus):
        model, count = None, found.cores
    else:
        [(model, count)] = found.gpus.most_common(1) or [("", 0)]
    if not (jobs := jobs or count):
        raise UsageError(f"the cluster has {found}; give --jobs to wait for nodes to join")
    worker = RayWorker(cluster, model, fallback=model is None and device == "auto")
    return "cpu" if model is None else "cuda", [worker] * jobs


def local_workers(host: Host, device: str, jobs: int | None) -> Sequence[Worker]:
    every = host.gpu and device.lower() in ("auto", "cuda")
    return divide(host, visible_gpus() if every else [host.gpu], physical_cores(), jobs)


def divide(
    host: Host, gpus: Sequence[Gpu | None], cores: list[Core], jobs: int | None
) -> list[LocalWorker]:
    """Equal shares. By default a CPU runs one trial at a time, as `kit grade` would."""
    most = max(1, min(len(gpus), len(cores)) if host.gpu else len(cores))
    count = (most if host.gpu else 1) if jobs is None else jobs
    if not 1 <= count <= most:
        own = "a GPU and a core" if host.gpu else "a core"
        raise UsageError(f"--jobs must be from 1 to {most} here: each trial needs {own} of its own")
    if count == 1:
        return [LocalWorker(host)]
    hosts, size = shared(host, gpus[:count] if host.gpu else [None] * count), len(cores) // count
    return [LocalWorker(h, tuple(cores[i * size : (i + 1) * size])) for i, h in enumerate(hosts)]


def physical_cores() -> list[Core]:
    """Those that this process may use. Only Linux can hold a trial to some of them."""
    if not hasattr(os, "sched_getaffinity"):
        return []
    cores: dict[object, set[int]] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        cores.setdefault(siblings.read_text() if siblings.exists() else cpu, set()).add(cpu)
    return list(map(Core, cores.values()))


class _StoppedError(Exception):
    pass


def run_all(plans: Sequence[Plan], workers: Sequence[Worker]) -> Generator[Run, None, None]:
    """Yields each run as it ends. Closing it ends the trials under way, and their sandboxes."""
    idle, stopping = SimpleQueue[Worker](), threading.Event()
    for worker in workers:
        idle.put(worker)

    def heed(_: object) -> None:
        if stopping.is_set():
            raise _StoppedError

    def run(plan: Plan) -> Run:
        worker = idle.get()
        try:
            return record(plan, lambda trial: worker(perform, trial, heed))
        finally:
            idle.put(worker)

    pool = ThreadPoolExecutor(len(workers))
    try:
        for future in as_completed([pool.submit(run, plan) for plan in plans]):
            yield future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        stopping.set()
        pool.shutdown()
