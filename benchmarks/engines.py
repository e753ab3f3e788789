"""What each engine adds to a job, and how soon a cancelled job's trainer ends.

python -m benchmarks.engines
"""

import os
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from statistics import median

from benchmarks.bench import markdown
from benchmarks.ray_setup import ray_cluster
from benchmarks.server_setup import TINY, sandboxes
from kit import paths
from kit.data import catalog
from kit.jobs.cluster import Cluster
from kit.judge.launch import Host
from kit.judge.progress import Progress
from kit.judge.result import Result
from kit.sandbox.processes import descendants, is_alive
from kit_server import grader
from kit_server.engines import Machines, OnRay, ThisMachine

REPEATS = 9
HOST = Host(isolation="bubblewrap", threads=1)  # as a core of the cluster has


def _task() -> grader.GradingRequest:
    recipe = catalog.read_recipe(catalog.bundled()["e1"]).model_dump(exclude_unset=True)
    return grader.GradingRequest(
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
    with closing(engine(_task())) as updates:
        outcome = next(update for update in updates if not isinstance(update, Progress | None))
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
        started = [runner for each in sandboxes() for runner in descendants(each)[1:]]
        began = time.perf_counter()
    assert started and not any(map(is_alive, started))
    return time.perf_counter() - began


def _row(machines: Machines) -> list[str]:
    first, later, cancelled = [], [], []
    for _ in range(REPEATS):
        plain = _seconds(lambda: grader.perform(_task(), HOST, lambda _: None))
        first.append(_seconds(partial(_alone, machines)) - plain)
        with machines.lease("", lambda: None) as engine:
            cancelled.append(_cancelling(engine))
            later.append(_seconds(partial(_finish, engine)) - plain)
    return [f"{median(each):z.2f} s ({max(each):z.2f})" for each in (first, later, cancelled)]


def main() -> None:
    with ray_cluster() as cluster:
        for _ in range(3):
            cluster.add()
        os.environ.update(cluster.variables, KIT_HOME=str(cluster.folder / "home"))
        grader.perform(_task(), HOST, lambda _: None)
        table = [["Engine", "Adds, taking a GPU", "Adds, after another job", "Cancelling"]]
        table.append(["the server's machine", *_row(ThisMachine([HOST], paths.home()))])
        for form, address in (("", cluster.address), ("ray://", cluster.client_address)):
            with closing(Cluster(address)) as connected:
                table.append([f"`--ray {form}HEAD:PORT`", *_row(OnRay(connected, cpu=True))])
    print(markdown(table), end="")


if __name__ == "__main__":
    main()
