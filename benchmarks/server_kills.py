"""Kills real servers, graders and Ray nodes at random moments while people submit, then checks the
books. docs/cluster.md has the figures.

python -m benchmarks.server_kills [--kills N]        one server on SQLite, grading by itself
python -m benchmarks.server_kills --ray [--jobs N]   two on PostgreSQL, and a cluster of three nodes
"""

import contextlib
import json
import os
import random
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import httpx2
import psutil
import typer
from sqlalchemy import func, select

from benchmarks.ray_setup import RayCluster, ray_cluster
from benchmarks.server_setup import TINY, Served, postgres
from kit.sandbox.processes import is_alive
from kit_server import accounts, seasons
from kit_server.contest import URL_VARIABLE, open_contest
from kit_server.tables import SubmissionRun

QUOTA = 1000
PATIENCE_SECONDS = 300
Killed = tuple[str, list[psutil.Process]]  # what it was, and the processes that must end with it


def _restart(server: Served) -> Killed:
    family = psutil.Process(server.process.pid).children(recursive=True)
    server.process.kill()
    server.process.communicate()
    server.start()
    return "a server", family


def server_or_grader(server: Served, chance: random.Random) -> Killed:
    for child in psutil.Process(server.process.pid).children() if chance.random() < 0.5 else ():
        with contextlib.suppress(psutil.Error):
            if "kit.jobs.local" in child.cmdline():
                family = child.children(recursive=True)
                child.kill()
                return "a grader", family
    return _restart(server)


def server_or_node(servers: list[Served], cluster: RayCluster, chance: random.Random) -> Killed:
    if chance.random() < 0.4:
        return _restart(chance.choice(servers))
    node = chance.choice([node for node in cluster.nodes[1:] if node.process.poll() is None])
    family = node.family()
    node.kill()
    cluster.add()
    return "a node", family


def trial(
    servers: list[Served],
    kill: Callable[[random.Random], Killed],
    tiers: list[str],
    *,
    longest_gap: float,
    kills: int = 0,
    jobs: int = 0,
) -> Counter[str]:
    """One entrant for each of `tiers` uploads whenever they may, until there have been that many
    kills and jobs. Counts what happened."""
    database, chance = open_contest(), random.Random(kills + jobs)
    with database.write() as db:
        keys = [accounts.invite(db, "trial", f"entrant-{i}")[1] for i in range(len(tiers))]
        short = seasons.Changes(seconds={"hard": 12}, daily=dict.fromkeys(tiers, QUOTA))
        seasons.change(db, "trial", seasons.current(db), short)
    accepted: set[str] = set()
    counts, doomed, finished = Counter[str](), list[psutil.Process](), threading.Event()

    def upload(key: str, tier: str) -> None:
        while not finished.wait(0.5) and not 0 < jobs <= len(accepted):
            with (
                contextlib.suppress(httpx2.TransportError),
                random.choice(servers).client(key) as client,
            ):
                answer = client.post(
                    "/api/submissions", files={"file": ("model.py", TINY)}, data={"tier": tier}
                )
                if answer.status_code == 202:
                    accepted.add(answer.json()["submission_id"])

    entrants = [
        threading.Thread(target=upload, args=pair) for pair in zip(keys, tiers, strict=True)
    ]
    for entrant in entrants:
        entrant.start()
    try:
        while counts.total() < kills or len(accepted) < jobs:
            time.sleep(chance.uniform(0, longest_gap))
            victim, family = kill(chance)
            counts[f"kills of {victim}"] += 1
            doomed += family
    finally:
        finished.set()
        for entrant in entrants:
            entrant.join()
    deadline, stored = time.monotonic() + PATIENCE_SECONDS, set[str]()
    for key, tier in zip(keys, tiers, strict=True):
        with servers[0].client(key) as client:
            while client.get("/api/submissions").json():
                assert time.monotonic() < deadline, "a submission is stranded"
                time.sleep(0.25)
            runs = client.get("/api/submissions?active=false").json()
            left = client.get("/api/me").json()["remaining_attempts_today"][tier]
        stored |= {run["id"] for run in runs}
        counts["attempts charged"] += QUOTA - left
        counts.update(run["state"] for run in runs)
    # There may be more: a kill can fall between a commit and its answer.
    assert accepted <= stored, "an accepted upload is lost"
    with database.read() as db:
        each = select(func.count(), func.min(SubmissionRun.state)).group_by(
            SubmissionRun.submission_id
        )
        assert set(map(tuple, db.execute(each))) == {(1, "done")}
    assert not list(filter(is_alive, doomed)), "a process outlived its owner"
    return counts + Counter(accepted=len(accepted))


def _on_ray(home: Path, jobs: int) -> Counter[str]:
    with contextlib.ExitStack() as stack:
        cluster = stack.enter_context(ray_cluster())
        for _ in range(3):
            cluster.add()
        os.environ.update(cluster.variables)
        os.environ[URL_VARIABLE] = stack.enter_context(postgres()).create()
        log = stack.enter_context((home / "log").open("a"))
        servers = [  # one as a node's own driver, and one from afar
            stack.enter_context(Served(home, "--ray", address, "--device", "cpu", log=log))
            for address in (cluster.address, cluster.client_address)
        ]
        kill, tiers = partial(server_or_node, servers, cluster), ["easy"] * 3 + ["medium", "hard"]
        counts = trial(servers, kill, tiers, longest_gap=90, jobs=jobs)
    logged = [
        json.loads(line) for line in (home / "log").read_text().split("\n") if line[:1] == "{"
    ]
    for entry in logged:
        counts["stages lost with a node"] += entry.get("ending") == "lost"
        counts["stages lost with a server"] += entry.get("runs", 0)
    results = Counter(entry["submission"] for entry in logged if entry.get("ending") == "scored")
    assert max(results.values()) == 1, "a submission was scored twice"
    return counts


def main(
    kills: int = 50, ray: Annotated[bool, typer.Option("--ray")] = False, jobs: int = 200
) -> None:
    with tempfile.TemporaryDirectory() as home:
        os.environ["KIT_HOME"] = home
        os.environ.pop(URL_VARIABLE, None)
        if ray:
            counts = _on_ray(Path(home), jobs)
        else:
            with Served(Path(home)) as server:
                kill, tiers = partial(server_or_grader, server), ["easy", "medium", "hard"]
                counts = trial([server], kill, tiers, longest_gap=20, kills=kills)
    for what, count in sorted(counts.items()):
        print(f"{what}: {count}")


if __name__ == "__main__":
    typer.run(main)
