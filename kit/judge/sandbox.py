"""Exchanges messages with a runner, while enforcing its deadline and its limits.

A sandbox may never read or never answer, so each pipe operation runs on a thread of its own
while the caller watches the clock and the limits. Killing the sandbox frees that thread.
"""

import codecs
import contextlib
import os
import signal
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from time import monotonic
from typing import Self

from kit import protocol
from kit.judge import launch
from kit.judge.launch import Host
from kit.judge.limits import MIB, LimitError
from kit.judge.result import GradingError, Validation
from kit.protocol import Failed, Message, Note, Pause, Position, Ready, Role, Setup, TrainingUpdate

START_SECONDS = 300  # for Python, torch and CUDA, perhaps from a cold network disk
WATCH_SECONDS = 0.25
EXIT_SECONDS = 5  # from closing its pipes to being gone, for a process that has a GPU to free
_SENT_FROM_OUTSIDE = (9, 15)  # SIGKILL and SIGTERM; Windows has no name for the first

# A str is something that the submission printed. An empty one comes with each look at the limits,
# so that a listener on any thread can end a silent run by raising.
Event = Position | TrainingUpdate | Note | Validation | str


class Sandbox:
    """The judge's connection to a runner, which runs from `prepare` until `close`.

    A closed Sandbox can be prepared again.
    """

    def __init__(
        self, role: Role, host: Host, private: list[Path], on_event: Callable[[Event], None]
    ) -> None:
        self.role, self.host, self.private, self.on_event = role, host, private, on_event
        self.running = False
        self.on_pause: Callable[[Sandbox, Pause], None] | None = None  # None: it may not pause

    def _launch(self) -> None:
        self.deadline = monotonic() + START_SECONDS
        self.overdue = GradingError("sandbox_failed", f"it took over {START_SECONDS} s")
        self._watched_at = monotonic()
        self._printed: deque[str] = deque()
        self._printed_bytes = 0
        self.box = launch.take(self.host, self.private)
        self.orders, self.reports, self.stderr = self.box.launcher.start(self.role)
        self._drain = threading.Thread(target=self._collect_output, daemon=True)
        self._drain.start()
        self.running = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def prepare(self, setup: Setup, payload: bytes) -> Ready:
        """Starts a runner and waits until it is ready.

        No submitted code has run yet, so a failure here is `sandbox_failed`, unless the payload
        exceeds the memory limit.
        """
        self._launch()
        try:
            self.send(setup, payload)
            ready, _ = self.receive(Ready)
        except GradingError as error:
            if error.code == "memory_limit":  # the submission's checkpoint does not fit
                raise
            self.on_event(self.box.launcher.startup_output())
            raise GradingError("sandbox_failed", f"the sandbox did not start: {error}") from error
        self.box.enforce_limits()
        return ready

    def send(self, message: Message, blob: bytes = b"") -> None:
        with contextlib.suppress(OSError):  # it has died, and `receive` will say how
            self._wait_for(lambda: protocol.write(self.orders, message, blob))

    def receive[M: Message](
        self, kind: type[M], max_blob: int = 0, too_large: GradingError | None = None
    ) -> tuple[M, bytes]:
        """Returns the next message of this kind, with its blob.

        Events that arrive first go to the listener. Any other message, a crash or a timeout raises
        GradingError.
        """
        while True:
            try:
                message, blob = self._wait_for(
                    lambda: protocol.read(self.reports, protocol.RUNNER_MESSAGES, max_blob)
                )
            except EOFError:
                crash = self._crash()
                self._check_limits()
                raise crash from None
            except protocol.OversizedError as error:
                raise too_large or GradingError("protocol", str(error)) from None
            except ValueError:
                raise GradingError("protocol", "it sent the judge a malformed message") from None
            if isinstance(message, kind):
                return message, blob
            if isinstance(message, Failed):
                self._check_limits()  # a fork that failed is the limit's doing
                raise GradingError(message.code, message.message, message.lines)
            if isinstance(message, Position | TrainingUpdate | Note):
                self.on_event(message)
            elif isinstance(message, Pause) and self.on_pause and kind is protocol.Trained:
                self.on_pause(self, message)
            else:
                raise GradingError("protocol", "it sent the judge a message out of turn")

    def close(self) -> None:
        if not self.running:
            return
        self.running = False
        self.box.release()
        self._drain.join(1)
        if not self._drain.is_alive():  # else a bare process escaped, and holds the pipes
            for pipe in (self.orders, self.reports, self.stderr):
                with contextlib.suppress(OSError):
                    pipe.close()
        self._pass_on_output()

    def _wait_for[T](self, operation: Callable[[], T]) -> T:
        """Runs a pipe operation on another thread, and checks the deadline and limits meanwhile."""
        future: Future[T] = Future()

        def run() -> None:
            try:
                future.set_result(operation())
            except Exception as error:
                future.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        exited = False
        while True:
            with contextlib.suppress(TimeoutError):
                future.exception(max(0, min(WATCH_SECONDS, self.deadline - monotonic())))
            self._pass_on_output()
            if monotonic() - self._watched_at >= WATCH_SECONDS:
                self._check_limits()
                self.on_event("")
            if monotonic() > self.deadline:
                raise self.overdue
            if future.done():
                return future.result()
            if exited:  # and a process that it left behind holds the pipe open
                raise self._crash()
            exited = self.box.launcher.exit_code() is not None

    def _check_limits(self) -> None:
        self._watched_at = monotonic()
        if self._printed_bytes > (cap := self.host.limits.output_bytes):
            raise GradingError("output_limit", f"it printed over {cap / MIB:g} MiB")
        try:
            self.box.check_limits()
        except LimitError as error:
            raise GradingError(error.code, str(error)) from None

    def _crash(self) -> GradingError:
        """Returns the error that says how the process ended."""
        if (code := self.box.launcher.exit_code(EXIT_SECONDS)) is None:
            return GradingError("crash", "the process closed its pipe to the judge")
        if -code not in signal.valid_signals():
            return GradingError("crash", f"the process exited with status {code}")
        message = f"the process was killed by signal {-code} ({signal.strsignal(-code)})"
        if killed := -code in _SENT_FROM_OUTSIDE:
            message += "; the machine may have run out of memory"
        return GradingError("crash", message, killed=killed)

    def _collect_output(self) -> None:
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        while self._printed_bytes <= self.host.limits.output_bytes:
            if not (chunk := os.read(self.stderr.fileno(), 2**16)):
                return
            self._printed_bytes += len(chunk)
            self._printed.append(decoder.decode(chunk))

    def _pass_on_output(self) -> None:
        if self._printed:
            self.on_event("".join(self._printed.popleft() for _ in range(len(self._printed))))
