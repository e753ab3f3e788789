"""Provides slots with GPUs, from this machine or from a Ray cluster."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Protocol

from filelock import FileLock, Timeout

from kit.jobs import CancelCheck
from kit.jobs.local import LocalLease
from kit.judge.gpu import visible_gpus
from kit.judge.hosts import shared
from kit.judge.launch import Host
from kit.judge.sandbox import Event
from kit.sandbox import selftest
from kit_server import grader
from kit_server.grader import Engine, GradingOutcome, GradingRequest
from kit_server.pacing import pacer

if TYPE_CHECKING:
    from kit.jobs.cluster import Cluster

WAIT_SECONDS = 0.2
# A node that is shutting down may kill a sandbox before it kills the judge. After a crash the judge
# waits this long, so that a shutdown loses the job and is not reported as the file's failure.
SHUTDOWN_SECONDS = 3

log = logging.getLogger("kit.server")


class Machines(Protocol):
    on_ray: ClassVar[bool]

    def lease(self, model: str, check_cancelled: CancelCheck) -> AbstractContextManager[Engine]:
        """Waits for a GPU of this model, and holds it. "" means any GPU."""

    def gpus(self) -> set[str]:
        """Returns the names of the GPU models that are available."""


def _warn_if_missing(model: str, present: bool) -> None:
    if not present:
        log.warning("Runs are waiting for a GPU that is not here", extra={"gpu": model or "any"})


@dataclass(frozen=True)
class ThisMachine:
    """Grades on this machine. A lock file stops servers in one KIT_HOME from sharing a GPU."""

    hosts: list[Host]
    folder: Path
    on_ray: ClassVar[bool] = False

    @classmethod
    def find(cls, folder: Path, *, cpu: bool) -> "ThisMachine":
        isolation = selftest.require("the server")
        gpus = [] if cpu else visible_gpus()
        return cls(shared(Host(isolation=isolation), gpus or [None]), folder)

    def __str__(self) -> str:
        return ", ".join(host.gpu.name if host.gpu else "the CPU" for host in self.hosts)

    def gpus(self) -> set[str]:
        return {host.gpu.name for host in self.hosts if host.gpu and not host.gpu.is_mig}

    @contextmanager
    def lease(self, model: str, check_cancelled: CancelCheck) -> Iterator[Engine]:
        matching = [host for host in self.hosts if not model or (host.gpu and host.gpu.is_a(model))]
        _warn_if_missing(model, bool(matching))
        host, lock = self._take(matching, check_cancelled)
        # A CPU run uses every core. A GPU run keeps one core busy, which is two hardware threads.
        crowded = not host.gpu or len(os.sched_getaffinity(0)) <= 2 * len(self.hosts)
        # Throttle the web server for the whole lease. Otherwise its response times would reveal
        # when a Hard run had ended.
        with lock, pacer.protecting() if crowded else nullcontext(), LocalLease(host) as lease:
            yield partial(grader.run_under, lease)

    def _take(
        self, hosts: list[Host], check_cancelled: CancelCheck
    ) -> tuple[Host, AbstractContextManager[object]]:
        while True:
            for host in hosts:
                lock = FileLock(self.folder / f"{host.gpu.uuid if host.gpu else 'cpu'}.lock")
                with suppress(Timeout):
                    return host, lock.acquire(blocking=False)
            time.sleep(WAIT_SECONDS)
            check_cancelled()


@dataclass(frozen=True)
class OnRay:
    """Grades on a Ray cluster. It uses CPUs only if asked to, since GPU nodes may join late."""

    cluster: "Cluster"
    cpu: bool
    on_ray: ClassVar[bool] = True

    def __str__(self) -> str:
        said = f"Ray at {self.cluster.address}, which has {(found := self.cluster.capacity())}"
        if self.cpu:
            return f"{said}: a core for each run"
        return said if found.gpus else f"{said}. Runs wait for a GPU, unless you give --device cpu"

    def gpus(self) -> set[str]:
        return set(self.cluster.capacity().gpus)

    @contextmanager
    def lease(self, model: str, check_cancelled: CancelCheck) -> Iterator[Engine]:
        if model or not self.cpu:
            present = map(str.lower, self.gpus())
            _warn_if_missing(model, any(model.lower() in ("", name) for name in present))
        with self.cluster.lease(model or (None if self.cpu else ""), check_cancelled) as lease:
            yield partial(grader.run_under, lease, function=_perform_on_ray)


def _perform_on_ray(
    request: GradingRequest, host: Host, on_event: Callable[[Event], None]
) -> GradingOutcome:
    outcome = grader.perform(request, host, on_event)
    if outcome.error and outcome.error.code in ("crash", "sandbox_failed"):
        time.sleep(SHUTDOWN_SECONDS)
    return outcome
