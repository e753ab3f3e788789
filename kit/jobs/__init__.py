"""Runs a job in a process on this machine, or on a Ray cluster.

A job is a function, such as the judge's `grade`, and its arguments. Both must be picklable. The
server and the workbench each take a `Lease` from `local` or `cluster`, and run jobs under it.

If a job is lost, as when its process or node dies, the lease raises GraderDied. `Worker` then
retries the job under a new lease. The server requeues the run instead, since the run must also
survive a restart of the server.
"""

from collections.abc import Callable, Generator
from contextlib import closing
from typing import TYPE_CHECKING, Protocol, cast

if TYPE_CHECKING:
    from kit.judge.progress import Progress

BEAT_SECONDS = 0.5
CancelCheck = Callable[[], None]  # polled while waiting, and raises to cancel the wait


class Lease(Protocol):
    """One GPU, a share of one, or some cores, held by a process that runs one job at a time."""

    def call[T](
        self, function: Callable[..., T], *arguments: object
    ) -> Generator["Progress | None", None, T]:
        """Runs `function(*arguments, host, on_event)`, and returns its value or raises its error.

        While the job runs, this yields its progress, or None, about twice a second. Closing the
        generator ends the job and its sandboxes.
        """


def finish[T](call: Generator[object, None, T], check_cancelled: CancelCheck) -> T:
    """Waits for a lease's call, and returns its value."""
    with closing(call):
        while True:
            try:
                next(call)
            except StopIteration as ended:
                return cast(T, ended.value)
            check_cancelled()
