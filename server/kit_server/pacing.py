"""Stops the web server from taking CPU time from a timed run on the same cores.

While such a run is under way, this process may use SHARE of one core, and can save up for a burst
(a token bucket). Once the bucket is empty, each response is delayed until it has refilled. The
request itself is handled at once, so the delay never makes an upload miss a deadline.

Process priorities cannot do this. Linux divides the CPU between sessions or cgroups before it looks
at priorities, and each sandbox has its own session.
"""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic, process_time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

SHARE = 0.05
BURST_SECONDS = 0.5  # of CPU time
LONGEST_WAIT = 10.0  # seconds; overuse beyond this, as after a backup, is ignored


class Pacer:
    def __init__(self) -> None:
        self._lock, self._runs = threading.Lock(), 0
        self._balance = self._earned = 0.0

    @contextmanager
    def protecting(self) -> Iterator[None]:
        """Limits this process's CPU use until the context exits."""
        with self._lock:
            if not self._runs:
                self._balance, self._earned = BURST_SECONDS, _earnings()
            self._runs += 1
        try:
            yield
        finally:
            with self._lock:
                self._runs -= 1

    def balance(self) -> float:
        """Returns the CPU seconds that may be used now. It is negative after using too many."""
        with self._lock:
            if not self._runs:
                return float("inf")
            before, self._earned = self._earned, _earnings()
            balance = self._balance + self._earned - before
            self._balance = max(-SHARE * LONGEST_WAIT, min(BURST_SECONDS, balance))
            return self._balance


def _earnings() -> float:
    return SHARE * monotonic() - process_time()


pacer = Pacer()  # a single instance, since CPU time is counted for the whole process


class Paced:
    """Middleware that delays each response while the pacer's balance is negative."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_when_paid(message: Message) -> None:
            if message["type"] == "http.response.start" and (debt := -pacer.balance()) > 0:
                await asyncio.sleep(debt / SHARE)
            await send(message)

        await self.app(scope, receive, send_when_paid)
