"""Runs a job somewhere: in a process on this machine, or on a Ray cluster.

A job is a function, such as the judge's `grade`, and its arguments. Both must be picklable. The
server and the workbench both take a `Lease` from `local` or from `cluster`, and call jobs under it.

Whatever loses a job raises GraderDied. `Worker` then tries the job again under a new lease. The
server puts the run back in its queue instead, since it must also survive its own restart.
"""

from collections.abc import Callable, Generator
from contextlib import closing
from typing import TYPE_CHECKING, Protocol, cast

if TYPE_CHECKING:
    from kit.judge.progress import Progress

BEAT_SECONDS = 0.5
Heed = Callable[[], None]  # called often while waiting, and raises once there is no more need


class Lease(Protocol):
    """One GPU, a share of one, or some cores, with a process that runs one job at a time."""

    def call[T](
        self, function: Callable[..., T], *arguments: object
    ) -> Generator["Progress | None", None, T]:
        """Runs `function(*arguments, host, on_event)`, and returns its value or raises its error.

        It yields about twice a second meanwhile. Closing it ends the job and its sandboxes.
        """


def finish[T](call: Generator[object, None, T], heed: Heed) -> T:
    """Waits for a lease's call, and returns its value."""
    with closing(call):
        while True:
            try:
                next(call)
            except StopIteration as ended:
                return cast(T, ended.value)
            heed()
