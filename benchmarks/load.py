"""The leaderboard under load, at ten times the real contest. Needs wrk."""

import asyncio
import re
import subprocess
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from benchmarks.contest import Ours
from benchmarks.timing import Rows, shown

RATE, SECONDS, CONNECTIONS = 500, 20, 100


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
            waits.append(time.monotonic() - due)
        writer.close()

    await asyncio.gather(*map(connection, range(CONNECTIONS)))
    return sorted(waits)


def table(scratch: Path) -> Rows:
    with ExitStack() as stack:
        contest, finished = Ours(scratch / "load", 10, stack), threading.Event()

        def change_the_board() -> None:
            while not finished.wait(5):
                contest.change_board()

        threading.Thread(target=change_the_board, daemon=True).start()
        stack.callback(finished.set)
        contest.sign_in()
        client = contest.client
        yield ["Leaderboard", "Median", "p99", "Most a second"]
        for name, path, cookie in (
            ("the page", "/", "a=b"),
            ("the page, signed in", "/", f"kit_session={client.cookies['kit_session']}"),
            ("the API, with all 2,000 rows", "/api/leaderboard", "a=b"),
        ):
            waits = asyncio.run(paced(client.base_url.port or 80, path, cookie))
            wrk = ["wrk", "-t1", "-c16", "-d5s", "-H", f"Cookie: {cookie}", contest.url + path]
            [most] = re.findall(r"Requests/sec: +(\d+)", subprocess.check_output(wrk, text=True))
            p99 = waits[len(waits) * 99 // 100]
            yield [name, shown(median(waits)), shown(p99), f"{round(int(most), -1):,}"]
