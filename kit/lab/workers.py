"""Runs many trials at once. A `Worker` performs one at a time, wherever it likes.

Here there is one for each GPU. No two share a CPU core, so none can eat into another's clock.
"""

import os
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from pathlib import Path
from queue import SimpleQueue

from kit.errors import UsageError
from kit.judge.gpu import Gpu, visible_gpus
from kit.judge.hosts import shared
from kit.judge.launch import Host
from kit.lab.recording import Plan, record
from kit.lab.records import Run
from kit.lab.trials import Listener, Outcome, Trial, perform

Worker = Callable[[Trial, Listener], Outcome]  # it must call the listener often, which may raise
Core = frozenset[int]  # its hardware threads


@dataclass(frozen=True)
class LocalWorker:
    host: Host
    cores: tuple[Core, ...] = ()  # none: it has the machine to itself

    def __call__(self, trial: Trial, listener: Listener) -> Outcome:
        if self.cores:
            os.sched_setaffinity(0, Core().union(*self.cores))  # this thread, and what it starts
            threads = trial.job.threads or len(self.cores)
            trial = replace(trial, job=replace(trial.job, threads=threads))
        return perform(trial, self.host, listener)


def local_workers(host: Host, device: str, jobs: int | None) -> list[LocalWorker]:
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
            return record(plan, lambda trial: worker(trial, heed))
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
