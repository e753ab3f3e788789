"""The server at ten times the real contest. Needs wrk. docs/server-speed.md has the figures.

python -m benchmarks.server_load
"""

import asyncio
import hashlib
import math
import os
import random
import re
import subprocess
import sys
import tempfile
import threading
import time
from datetime import timedelta
from pathlib import Path
from statistics import median

import httpx2
from sqlalchemy import func, insert, select

from benchmarks.server_setup import TINY, Served
from kit import paths
from kit.data import catalog
from kit.judge.grade import Job, grade
from kit.judge.launch import Host
from kit.server import accounts, audit
from kit.server.contest import open_contest
from kit.server.database import Database
from kit.server.tables import Run, Source, Submission, now

ACCOUNTS, SUBMISSIONS = 2000, 160_000
RATE, SECONDS, CONNECTIONS = 500, 20, 100
BUSY = "The page, while a run trains on the same cores"


def fill(database: Database, people: int = ACCOUNTS, uploads: int = SUBMISSIONS) -> str:
    """A month's contest, a quarter of it on Hard. Returns the key of its busiest account."""
    job = Job(source=TINY, dataset=catalog.load("easy"), steps=5, no_checks=True)
    result = grade(job, Host(isolation="bubblewrap")).model_dump(mode="json")
    curve = [(40 * i, i / 4, 0.2 + 2.5 * math.exp(-i / 60)) for i in range(1, 241)]
    run = {"state": "done", "stage": "grade", "result": result}
    progress = {"phase": "evaluate", "done": 1, "curve": curve}
    chance, began = random.Random(0), now() - timedelta(days=30)
    with database.write() as db:
        _, key = accounts.invite(db, "benchmark", "busiest", organiser=True)
        for number in range(1, people):
            accounts.invite(db, "benchmark", f"entrant-{number}")
        db.add(source := Source(sha256=hashlib.sha256(TINY).hexdigest(), content=TINY))
        db.flush()
        same = {"season_id": 1, "sha256": source.sha256, "filename": "model.py", "label": ""}
        rows = [
            same
            | {"tier": (tier := "hard" if chance.random() < 0.25 else "easy"), "dataset": tier}
            | {"user_id": 1 if number % 80 == 0 else chance.randint(1, people)}
            | {"seconds": 60, "charged": True, "status": "scored"}
            | {"accuracy": round(chance.random() ** 3 * (0.02 + 0.1 * number / uploads), 4)}
            | {"review": "pending" if tier == "hard" and chance.random() < 0.02 else "none"}
            | {"created_at": began + timedelta(days=29) * number / uploads}
            for number in range(uploads)
        ]
        db.execute(insert(Submission), rows)
        for first in range(0, uploads, 10_000):
            numbers = range(first + 1, min(first + 10_000, uploads) + 1)
            runs = [run | {"submission_id": number, "progress": progress} for number in numbers]
            db.execute(insert(Run), runs)
    return key


def signed_in(server: Served, key: str) -> httpx2.Client:
    client = server.client(key)
    [token] = re.findall('name="csrf" value="(.*?)"', client.get("/login").text)
    assert client.post("/login", data={"csrf": token, "key": key}).status_code == 303
    return client


async def paced(port: int, path: str, cookie: str) -> list[float]:
    """At a fixed rate. Each is timed from when it was due, so a stall counts for all it delays."""
    request = f"GET {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nCookie: {cookie}\r\n\r\n".encode()
    began, waits = time.monotonic() + 0.5, []

    async def connection(first: int) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=2**20)
        for number in range(first, RATE * SECONDS, CONNECTIONS):
            await asyncio.sleep((due := began + number / RATE) - time.monotonic())
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            assert head.startswith(b"HTTP/1.1 200")
            await reader.readexactly(int(re.findall(rb"content-length: (\d+)", head)[0]))
            waits.append(1000 * (time.monotonic() - due))
        writer.close()

    await asyncio.gather(*map(connection, range(CONNECTIONS)))
    return sorted(waits)


def leaderboard(server: Served, database: Database, client: httpx2.Client) -> None:
    finished = threading.Event()

    def change_the_board() -> None:
        while not finished.wait(5):
            with database.write() as db:
                audit.board_changed(db)

    threading.Thread(target=change_the_board, daemon=True).start()
    cookie = f"kit_session={client.cookies['kit_session']}"
    for name, path, sent in (
        ("The page", "/", ""),
        ("The page, signed in", "/", cookie),
        ("The API", "/api/leaderboard", ""),
        (BUSY, "/", ""),
    ):
        if name == BUSY:
            entry = paths.baselines()["digit_step"].read_bytes()
            upload = client.post("/api/submissions", files={"file": ("model.py", entry)})
            while client.get(upload.json()["status_url"]).json()["state"] != "running":
                time.sleep(1)
        waits = asyncio.run(paced(int(server.port), path, sent))
        wrk = ["wrk", "-t1", "-c16", "-d5s", "-H", f"Cookie: {sent or 'a=b'}", server.url + path]
        [most] = re.findall(r"Requests/sec: +(\d+)", subprocess.check_output(wrk, text=True))
        print(
            f"{name}: at {RATE} a second, "
            f"median {median(waits):.1f} ms, p99 {waits[len(waits) * 99 // 100]:.1f} ms; "
            f"at most {most} a second"
        )
    finished.set()


def pages(client: httpx2.Client) -> None:
    own = client.get("/api/submissions?active=false&limit=200").json()
    runs = [run["id"] for run in own if run["tier"] == "easy"][:21]
    for path in (
        *("/?page=40", "/best.svg", "/rules", "/login", "/submit", "/account", "/runs"),
        *("/runs?page=40", "/runs/{}", "/runs/{}/loss.svg", "/runs/{}/ladders.svg", "/admin"),
        *("/admin/runs", "/admin/runs?page=3000", "/admin/runs?status=failed&tier=hard"),
        *(
            "/admin/runs?name=entrant-7",
            "/admin/runs?ranked=true",
            "/admin/people",
            "/admin/season",
            "/admin/audit",
        ),
        *("/admin/data", "/api/tiers", "/api/me", "/api/submissions", "/api/submissions/{}"),
        *("/api/submissions/{}/metrics", "/api/submissions?active=false"),
    ):
        answers = [client.get(path.format(run)).raise_for_status() for run in runs]
        taken = [1000 * answer.elapsed.total_seconds() for answer in answers]
        print(f"{path}: median {median(taken):.0f} ms, slowest {max(taken):.0f} ms")


def commands() -> None:
    reset = "season reset --reason benchmark --yes"
    for words in (reset, "season undo --yes", f"{reset} --carry-over", "export", "backup"):
        began = time.perf_counter()
        command = [sys.executable, "-m", "kit", "admin", *words.split()]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        print(f"kit admin {words}: {time.perf_counter() - began:.2f} s")


def main() -> None:
    with tempfile.TemporaryDirectory() as home:
        os.environ["KIT_HOME"] = home
        key = fill(database := open_contest())
        with database.read() as db:
            size = f"{(database.folder / 'contest.sqlite').stat().st_size / 1e9:.1f} GB"
            print(f"{db.scalar(select(func.count(Submission.id))):,} submissions, {size}")
        with Served(Path(home)) as server:
            pages(client := signed_in(server, key))
            leaderboard(server, database, client)
        commands()


if __name__ == "__main__":
    main()
