"""The interface of a sandbox's back end. `tests/sandbox/` holds each back end to the same tests."""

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
        """Says what this machine lacks for the back end, as far as that shows without trying it."""

    def command(self, view: View, scratch_bytes: int) -> list[str]:
        """Returns the words to put before the fork server's command."""

    def environment(self, view: View, scratch: str) -> dict[str, str]:
        """Returns the fork server's variables."""

    def confinement(self, view: View, scratch: str) -> Callable[[], object]:
        """Runs once, in the fork server. Each runner calls the result before anything else."""


BACKENDS: dict[Isolation, Backend] = {
    "bubblewrap": bubblewrap,
    "landlock": landlock,
    "none": unconfined,
}
CONFINING: tuple[Isolation, ...] = ("bubblewrap", "landlock")  # the stronger one first
