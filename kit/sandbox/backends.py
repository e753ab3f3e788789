"""The interface of a sandbox back end. `tests/sandbox/` runs the same tests on each back end."""

from collections.abc import Callable
from typing import Protocol

from kit.sandbox import Isolation, bubblewrap, landlock, unconfined
from kit.sandbox.view import View


class Backend(Protocol):
    ADVICE: str  # what to try if it is present and does not start
    # The scratch folders that `command` mounts, in a PID namespace. A back end that has no
    # namespaces lists none, and is given a temporary folder.
    MOUNTED_SCRATCH: list[str]

    def missing(self) -> str | None:
        """Says what this machine lacks for the back end, without starting it, or returns None."""

    def command(self, view: View, scratch_bytes: int) -> list[str]:
        """Returns the words to put before the fork server's command."""

    def environment(self, view: View, scratch: str) -> dict[str, str]:
        """Returns the fork server's environment variables."""

    def confinement(self, view: View, scratch: str) -> Callable[[], object]:
        """Returns a function that confines a runner.

        This is called once, in the fork server, and each runner calls the result before anything
        else.
        """


BACKENDS: dict[Isolation, Backend] = {
    "bubblewrap": bubblewrap,
    "landlock": landlock,
    "none": unconfined,
}
CONFINING: tuple[Isolation, ...] = ("bubblewrap", "landlock")  # the stronger one first
