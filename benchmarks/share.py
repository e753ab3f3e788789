"""The share of the CPU that a run keeps while four clients use the server on the same cores."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from statistics import median

import httpx2
import psutil

from benchmarks.contest import ACTOR, Ours
from benchmarks.timing import Rows, shown
from kit import paths
from kit_server import seasons

CLIENTS, SECONDS, ROUNDS = 4, 20, 3
PAGES = "/", "/rules", "/best.svg", "/api/leaderboard", "/api/submissions?active=false&limit=20"
LARGE = b"".join(b"x%d = len(str(%d))\n" % (n, n) for n in range(10_000))  # slow to check
Visit = Callable[[httpx2.Client], list[httpx2.Response]]


def _view_pages(client: httpx2.Client) -> list[httpx2.Response]:
    return [client.get(path).raise_for_status() for path in PAGES]


def _upload_and_cancel(client: httpx2.Client) -> list[httpx2.Response]:
    """An account is refused once it has had its free uploads for the hour, and keeps trying."""
    answer = client.post("/api/submissions", files={"file": ("model.py", LARGE)})
    if not answer.is_success:
        return [answer]
    return [answer, client.post(f"{answer.json()['status_url']}/cancel")]


def _cpu_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def _start_training(contest: Ours) -> list[psutil.Process]:
    """Returns the processes that are grading a run which outlasts the benchmark."""
    with contest.database.write() as db:
        seasons.change(db, ACTOR, seasons.current(db), seasons.Changes(seconds={"easy": 3600}))
    entry = {"file": ("model.py", paths.baselines()["transformer"].read_bytes())}
    url = contest.client.post("/api/submissions", files=entry).json()["status_url"]
    while not ((run := contest.client.get(url).json())["progress"] or {}).get("curve"):
        assert run["status"] != "failed", run
        time.sleep(1)
    found = []
    for server in psutil.Process().children():
        with suppress(psutil.Error):
            found += server.children(recursive=True) if "serve" in server.cmdline() else []
    return found


def _window(
    grading: list[psutil.Process], clients: list[httpx2.Client], visit: Visit | None
) -> tuple[float, list[float]]:
    """Returns the cores that the run got on average, and how long each answer took."""
    began, used = time.monotonic(), _cpu_seconds(grading)

    def keep_visiting(client: httpx2.Client) -> list[float]:
        waits = []
        while visit and time.monotonic() < began + SECONDS:
            waits += [answer.elapsed.total_seconds() for answer in visit(client)]
        return waits

    with ThreadPoolExecutor(CLIENTS) as pool:
        visiting = pool.map(keep_visiting, clients)
        time.sleep(SECONDS)
        cores = (_cpu_seconds(grading) - used) / (time.monotonic() - began)
        return cores, [wait for waits in visiting for wait in waits]


def table(scratch: Path) -> Rows:
    with ExitStack() as stack:
        contest = Ours(scratch / "share", 1, stack)
        clients = [
            stack.enter_context(
                httpx2.Client(
                    base_url=contest.url,
                    headers={"authorization": f"Bearer {key}"},
                    timeout=60,
                    trust_env=False,
                )
            )
            for key in contest.keys[1 : 1 + CLIENTS]
        ]
        grading = _start_training(contest)
        yield ["Four clients", "Alone", "With them", "Kept", "Answers a second", "Median answer"]
        for name, visit in (("view pages", _view_pages), ("upload 230 KB", _upload_and_cancel)):
            alone, loaded, waits = [], [], []
            for _ in range(ROUNDS):
                alone.append(_window(grading, clients, None)[0])
                cores, more = _window(grading, clients, visit)
                loaded.append(cores)
                waits += more
            before, after = median(alone), median(loaded)
            figures = f"{before:.2f}", f"{after:.2f}", f"{after / before:.0%}"
            yield [name, *figures, f"{len(waits) / (ROUNDS * SECONDS):.0f}", shown(median(waits))]
