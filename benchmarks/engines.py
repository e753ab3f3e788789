"""What each engine adds to a job, and how soon a cancelled job's sandboxes end.

python -m benchmarks.engines
"""

import os
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from statistics import median

import psutil

from benchmarks.ray_setup import ray_cluster
from benchmarks.server_setup import TINY
from kit import paths
from kit.cluster import Cluster
from kit.data import catalog
from kit.judge.launch import Host, is_alive
from kit.judge.progress import Progress
from kit.judge.result import Result
from kit.server import grader
from kit.server.engines import Machines, OnRay, ThisMachine

REPEATS = 9
HOST = Host(isolation="bubblewrap", threads=1)  # as a core of the cluster has


def _task() -> grader.Task:
    recipe = catalog.read_recipe(catalog.bundled()["e1"]).model_dump(exclude_unset=True)
    return grader.Task(
        source=TINY,
        dataset="e1",
        recipe=recipe,
        key=None,
        seconds=60,
        check_only=False,
        checked=None,
        no_checks=True,
    )


def _finish(engine: grader.Engine) -> None:
    *_, outcome = engine(_task())
    assert isinstance(outcome, Result) and outcome.status == "scored", outcome


def _seconds(action: Callable[[], object]) -> float:
    time.sleep(1)  # for what the last one left to end
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def _alone(machines: Machines) -> None:
    with machines.lease("", lambda: None) as engine:
        _finish(engine)


def _cancelling(engine: grader.Engine) -> float:
    with closing(engine(replace(_task(), source=TINY.replace(b"200", b"None")))) as updates:
        next(update for update in updates if isinstance(update, Progress) and update.curve)
        family = psutil.Process().children(recursive=True)
        sandboxes = [process for process in family if process.name() == "bwrap"]
        began = time.perf_counter()
    assert sandboxes and not any(map(is_alive, sandboxes))
    return time.perf_counter() - began


def _measure(name: str, machines: Machines) -> None:
    taken = defaultdict(list)
    for _ in range(REPEATS):
        plain = _seconds(lambda: grader.perform(_task(), HOST, lambda _: None))
        taken["a plain call takes"].append(plain)
        taken["with a lease of its own, adds"].append(_seconds(partial(_alone, machines)) - plain)
        with machines.lease("", lambda: None) as engine:
            taken["cancelling takes"].append(_cancelling(engine))
            taken["after another job, adds"].append(_seconds(partial(_finish, engine)) - plain)
    for what, seconds in taken.items():
        print(f"{name}: {what} {median(seconds):.2f} s, at most {max(seconds):.2f} s", flush=True)


def main() -> None:
    with ray_cluster() as cluster:
        for _ in range(3):
            cluster.add()
        os.environ.update(cluster.variables, KIT_HOME=str(cluster.folder / "home"))
        grader.perform(_task(), HOST, lambda _: None)
        _measure("this machine", ThisMachine([HOST], paths.home()))
        for name, address in (("Ray", cluster.address), ("Ray Client", cluster.client_address)):
            with closing(Cluster(address)) as connected:
                _measure(name, OnRay(connected, cpu=True))


if __name__ == "__main__":
    main()
