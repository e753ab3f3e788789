"""The error for a request that cannot be carried out as asked."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class UsageError(Exception):
    """A wrong name, option, recipe or folder. Commands print the message and exit with 2."""


def explain(error: "ValidationError") -> str:
    """The first few faults in a user's file, each as `field: reason`."""
    faults = []
    for fault in error.errors()[:3]:
        reason = fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "extra_forbidden":
            reason = "unknown key"
        place = ".".join(map(str, fault["loc"]))
        faults.append(f"{place}: {reason}" if place else reason)
    return "; ".join(faults)
