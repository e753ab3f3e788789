"""Kills a real server or its grader at random moments, while people submit, then checks the books.

python -m benchmarks.server_kills [KILLS]
"""

import contextlib
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import httpx2
import psutil
from sqlalchemy import func, select

from benchmarks.server_setup import TINY, Served
from kit.judge.launch import is_alive
from kit.server import accounts, seasons
from kit.server.contest import open_contest
from kit.server.sqlite import SQLite, is_sound
from kit.server.tables import Run

QUOTA = 1000


def _graders(server: Served) -> list[psutil.Process]:
    found = []
    for child in psutil.Process(server.process.pid).children():
        with contextlib.suppress(psutil.Error):
            found += [child] * ("--multiprocessing-fork" in child.cmdline())
    return found


def _kill(server: Served, chance: random.Random) -> tuple[str, list[psutil.Process]]:
    family = psutil.Process(server.process.pid).children(recursive=True)
    if chance.random() < 0.5 and (graders := _graders(server)):
        with contextlib.suppress(psutil.NoSuchProcess):
            graders[0].kill()
            return "grader", family
    server.process.kill()
    server.process.communicate()
    server.start()
    return "server", family


def trial(home: Path, kills: int, longest_gap: float, tiers: list[str]) -> Counter[str]:
    """One entrant for each of `tiers` uploads whenever they may. Counts what happened."""
    database, chance = (
        open_contest(SQLite(home / "server" / "contest.sqlite")),
        random.Random(kills),
    )
    with database.write() as db:
        keys = [accounts.invite(db, "trial", f"entrant-{i}")[1] for i in range(len(tiers))]
        short = seasons.Changes(seconds={"hard": 6}, daily=dict.fromkeys(tiers, QUOTA))
        seasons.change(db, "trial", seasons.current(db), short)
    accepted: dict[str, set[str]] = {key: set() for key in keys}
    counts, started, finished = Counter[str](), list[psutil.Process](), threading.Event()

    def upload(key: str, tier: str) -> None:
        form = {"files": {"file": ("model.py", TINY)}, "data": {"tier": tier}}
        while not finished.wait(0.25):
            with contextlib.suppress(httpx2.TransportError), server.client(key) as client:
                answer = client.post("/api/submissions", **form)  # type: ignore[arg-type]
                if answer.status_code == 202:
                    accepted[key].add(answer.json()["submission_id"])

    with Served(home) as server:
        entrants = [
            threading.Thread(target=upload, args=pair) for pair in zip(keys, tiers, strict=True)
        ]
        for entrant in entrants:
            entrant.start()
        try:
            for _ in range(kills):
                time.sleep(chance.uniform(0, longest_gap))
                victim, family = _kill(server, chance)
                counts[f"kills of the {victim}"] += 1
                started += family
        finally:
            finished.set()
            for entrant in entrants:
                entrant.join()
        patience = time.monotonic() + 60 * len(tiers)
        for key, tier in zip(keys, tiers, strict=True):
            with server.client(key) as client:
                while client.get("/api/submissions").json():
                    assert time.monotonic() < patience, "a submission is stranded"
                    time.sleep(0.25)
                runs = client.get("/api/submissions?active=false").json()
                left = client.get("/api/me").json()["remaining_attempts_today"][tier]
            # There may be more: a kill can fall between a commit and its answer.
            assert accepted[key] <= {run["id"] for run in runs}, "an accepted upload is lost"
            assert QUOTA - left == sum(run["state"] == "scored" for run in runs)
            counts["accepted"] += len(accepted[key])
            counts.update(f"{run['state']} on {tier}" for run in runs)
    assert is_sound(home / "server" / "contest.sqlite")
    with database.read() as db:
        each = select(func.count(), func.min(Run.state)).group_by(Run.submission_id)
        assert set(map(tuple, db.execute(each))) == {(1, "done")}
    assert not list(filter(is_alive, started)), "a process outlived its server"
    return counts


def main() -> None:
    kills = int(sys.argv[1]) if sys.argv[1:] else 50
    with tempfile.TemporaryDirectory() as home:
        for what, count in sorted(trial(Path(home), kills, 20, ["easy", "medium", "hard"]).items()):
            print(f"{what}: {count}")


if __name__ == "__main__":
    main()
