"""Runs many trials at once, on this machine or on a Ray cluster.

On this machine no two trials share a CPU core, so none can slow another. Trials share a GPU only if
their budget is in steps, and the user asks for more trials at once than there are GPUs.
"""

import math
import os
import threading
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from queue import SimpleQueue
from typing import NamedTuple

from kit.errors import UsageError
from kit.jobs import CancelCheck, Lease, finish
from kit.jobs.local import LocalLease
from kit.jobs.worker import Worker
from kit.judge.gpu import Gpu, installed_gpus, visible_gpus
from kit.judge.hosts import shared
from kit.judge.launch import Host
from kit.lab.recording import Plan, record
from kit.lab.records import Run
from kit.lab.trials import machine, perform
from kit.protocol import DeviceType

MAX_JOBS = 1000
# How long a worker keeps a Ray lease: short trials reuse it, but others get it soon.
HOLD_SECONDS = 60
Core = frozenset[int]  # the hardware threads of one physical core


class WorkerPool(NamedTuple):
    workers: list[Worker]
    device: DeviceType | None
    shares_gpus: bool

    def close(self) -> None:
        for worker in self.workers:
            worker.close()


@dataclass(frozen=True)
class Share:
    """One worker's part of this machine."""

    host: Host
    cores: tuple[Core, ...] = ()  # empty if the worker has the whole machine

    def worker(self) -> Worker:
        host, cpus = replace(self.host, threads=len(self.cores) or None), Core().union(*self.cores)
        kind = host.gpu.name if host.gpu else "", len(self.cores), machine(), version("torch")
        return Worker(lambda _: LocalLease(host, cpus), kind)


def ray_pool(address: str, device: str, jobs: int | None, *, timed: bool) -> WorkerPool:
    """Returns workers on a Ray cluster.

    They all use its most common GPU model, since trials on different models are not comparable.
    """
    if device not in ("auto", "cuda", "cpu"):
        raise UsageError("with --ray, --device must be auto, cuda or cpu")
    if jobs is not None and not 1 <= jobs <= MAX_JOBS:
        raise UsageError(f"--jobs must be from 1 to {MAX_JOBS:,}")
    from kit.jobs.cluster import Cluster

    found = (cluster := Cluster(address)).capacity()
    if device == "cpu" or (device == "auto" and not found.gpus):
        model, count = None, found.cores
    else:
        [(model, count)] = found.gpus.most_common(1) or [("", 0)]
    if not (jobs := jobs or count):
        raise UsageError(f"the cluster has {found}; give --jobs to wait for nodes to join")
    sharers = 1 if timed or model is None or not count else math.ceil(jobs / count)

    @contextmanager
    def take_lease(check_cancelled: CancelCheck) -> Iterator[Lease]:
        with cluster.healthy_lease(model, check_cancelled, sharers) as lease:
            if model is None and device == "auto":
                finish(lease.call(_require_no_broken_gpu), check_cancelled)
            yield lease

    kind = cluster.address, model, version("one-layer-kit")
    workers = [Worker(take_lease, kind, HOLD_SECONDS) for _ in range(jobs)]
    return WorkerPool(workers, "cpu" if model is None else "cuda", sharers > 1)


def _require_no_broken_gpu(*_: object) -> None:
    """Raises an error if this node's GPU driver is broken. Ray reports such a node as having no
    GPU.
    """
    installed_gpus()


def local_pool(
    host: Host, device: str, device_type: DeviceType | None, jobs: int | None, *, timed: bool
) -> WorkerPool:
    gpus = visible_gpus() if host.gpu and device in ("auto", "cuda") else [host.gpu]
    shares = divide(host, gpus, physical_cores(), jobs, timed=timed)
    sharing = bool(host.gpu) and len(shares) > len(gpus)
    return WorkerPool([share.worker() for share in shares], device_type, sharing)


def divide(
    host: Host, gpus: Sequence[Gpu | None], cores: list[Core], jobs: int | None, *, timed: bool
) -> list[Share]:
    """Divides this machine equally among workers. The default is one for each GPU, or else one."""
    usual = max(1, min(len(gpus), len(cores)))
    most = usual if host.gpu and timed else max(1, len(cores))
    if not 1 <= (count := usual if jobs is None else jobs) <= most:
        own = "a core of its own"
        if host.gpu and timed:
            own = "a GPU and a core of its own, though with --steps trials can share a GPU"
        raise UsageError(f"--jobs must be from 1 to {most} here: each trial needs {own}")
    if count == 1:
        return [Share(host)]
    hosts, size = shared(host, [gpus[i % len(gpus)] for i in range(count)]), len(cores) // count
    return [Share(h, tuple(cores[i * size : (i + 1) * size])) for i, h in enumerate(hosts)]


def physical_cores() -> list[Core]:
    """Returns the physical cores that this process may use. It is empty except on Linux."""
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
    """Runs the plans, and yields each run as it ends. Closing it stops the running trials."""
    waiting, ended, stopping = deque(plans), SimpleQueue[Run | BaseException](), threading.Event()

    def check_cancelled() -> None:
        if stopping.is_set():
            raise _StoppedError

    def work(worker: Worker) -> None:
        try:
            while not stopping.is_set() and (plan := _next(waiting)):
                ended.put(
                    record(plan, partial(worker.run, perform, check_cancelled=check_cancelled))
                )
            worker.release_if_shared()
        except BaseException as error:
            ended.put(error)

    with ThreadPoolExecutor(len(workers)) as pool:
        try:
            for worker in workers:
                pool.submit(work, worker)
            for _ in plans:
                if isinstance(run := ended.get(), BaseException):
                    raise run
                yield run
        finally:
            stopping.set()


def _next(waiting: deque[Plan]) -> Plan | None:
    with suppress(IndexError):
        return waiting.popleft()
    return None
