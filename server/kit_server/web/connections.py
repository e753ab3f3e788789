"""Keeps idle and slow connections from using up the open files that grading needs.

uvicorn times a connection out only between two requests, and only while it sends nothing. Here a
request's head, and each MiB of its body, have a deadline.
Connections may take half of the open files, and past that the one that has kept the server waiting
longest is closed.
"""

import asyncio
import resource
from contextlib import suppress
from typing import ClassVar

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

HEAD_SECONDS = 10.0
BODY_SECONDS = 60.0
BODY_STEP_BYTES = 2**20
OPEN_FILES = 16_384


def raise_open_file_limit() -> None:
    """Raises the soft limit to OPEN_FILES, or as near to that as the hard limit allows."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, OPEN_FILES)), hard))


class Connection(H11Protocol):
    """It builds on h11 because uvicorn's other parser takes headers of any length."""

    _waiting: ClassVar[dict["Connection", asyncio.TimerHandle]] = {}  # the longest first
    _received = 0  # bytes, since the deadline was set

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._set_deadline()
        if len(self.connections) > resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2:
            next(iter(self._waiting))._drop()

    def data_received(self, data: bytes) -> None:
        before = self.conn.their_state
        super().data_received(data)
        self._received += len(data)
        if self.conn.their_state is not before or self._received >= BODY_STEP_BYTES:
            self._set_deadline()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._set_deadline()

    def connection_lost(self, exc: Exception | None) -> None:
        self._clear_deadline()
        super().connection_lost(exc)

    def _set_deadline(self) -> None:
        """Starts the time for whichever part of a request the client is to send next, if any."""
        self._clear_deadline()
        self._received = 0
        seconds = {h11.IDLE: HEAD_SECONDS, h11.SEND_BODY: BODY_SECONDS}.get(self.conn.their_state)
        if seconds and not self.transport.is_closing():
            self._waiting[self] = self.loop.call_later(seconds, self._drop)

    def _clear_deadline(self) -> None:
        with suppress(KeyError):
            self._waiting.pop(self).cancel()

    def _drop(self) -> None:
        self._clear_deadline()
        self.transport.close()
