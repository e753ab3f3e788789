"""Keeps the web server from taking CPU time from a timed run on the same cores.

While such a run is under way, this process may use SHARE of one core, and can save up for a burst
(a token bucket). Past that, each response is held back until the time used has been earned. The
request itself is acted on at once, so an upload never misses a deadline by waiting.

Process priorities cannot do this. Linux divides the CPU between sessions or cgroups before it
looks at priorities, and a sandbox has a session of its own.
"""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic, process_time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

SHARE = 0.05
BURST_SECONDS = 0.5  # of CPU time
LONGEST_WAIT = 10.0  # a greater debt, as after a backup, is forgiven


class Pacer:
    def __init__(self) -> None:
        self._lock, self._runs = threading.Lock(), 0
        self._balance = self._earned = 0.0

    @contextmanager
    def protecting(self) -> Iterator[None]:
        """Limits this process for as long as the context lasts."""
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


pacer = Pacer()  # one, since CPU time is counted for the whole process


class Paced:
    """Holds each response back until the pacer's debt is paid."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_when_paid(message: Message) -> None:
            if message["type"] == "http.response.start" and (debt := -pacer.balance()) > 0:
                await asyncio.sleep(debt / SHARE)
            await send(message)

        await self.app(scope, receive, send_when_paid)
