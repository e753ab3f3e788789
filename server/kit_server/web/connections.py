"""Stops idle and slow connections from using up the file descriptors that grading needs.

uvicorn times out only a connection that is silent between two requests. This module adds deadlines
for a request's headers and for each MiB of its body.

Connections may use half of the open-file limit. Beyond that, the server closes the connection that
has kept it waiting longest.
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
    """An HTTP connection with deadlines. It uses h11, as uvicorn's other parser allows any header
    size.
    """

    _waiting: ClassVar[dict["Connection", asyncio.TimerHandle]] = {}  # longest wait first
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
        """Starts the deadline for the part of a request that the client must send next, if any."""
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
