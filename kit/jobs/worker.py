"""Runs jobs one after another under the same lease, and retries a lost job under a new one."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from time import monotonic

from kit.errors import GraderDied
from kit.jobs import CancelCheck, Lease, finish

TRIES = 3


class Worker:
    def __init__(
        self,
        take_lease: Callable[[CancelCheck], AbstractContextManager[Lease]],
        kind: object = None,
        hold_seconds: float = math.inf,
    ) -> None:
        """Prepares a worker. It takes its lease when it runs its first job.

        Two workers have the same `kind` if timed jobs on them are comparable. On shared machines,
        the worker releases its lease after the first job that ends past `hold_seconds`.
        """
        self.take_lease, self.kind, self.hold_seconds = take_lease, kind, hold_seconds
        self._lease: Lease | None = None
        self._held, self._taken_at = ExitStack(), 0.0

    def run[T](
        self,
        function: Callable[..., T],
        argument: object,
        check_cancelled: CancelCheck = lambda: None,
    ) -> T:
        tries_left = TRIES
        while True:
            try:
                if not self._lease:
                    self._lease = self._held.enter_context(self.take_lease(check_cancelled))
                    self._taken_at = monotonic()
                return finish(self._lease.call(function, argument), check_cancelled)
            except GraderDied:
                self.close()
                if not (tries_left := tries_left - 1):
                    raise
            finally:
                if monotonic() - self._taken_at > self.hold_seconds:
                    self.close()

    def release_if_shared(self) -> None:
        """Releases the lease if the machines are shared, since others may be waiting for it."""
        if self.hold_seconds < math.inf:
            self.close()

    def close(self) -> None:
        self._lease = None
        self._held.close()
