"""The errors that several of the kit's packages raise, and helpers that word them for a user."""

from collections.abc import Iterator
from contextlib import contextmanager


class UsageError(Exception):
    """A wrong name, option, recipe or folder. Commands print the message and exit with 2."""


class GraderDied(OSError):
    """The process or machine that was running a job was lost. The job may be retried."""


@contextmanager
def needs_extra(name: str) -> Iterator[None]:
    """Turns a missing module into a UsageError that says which optional extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        advice = f'in the kit\'s folder, run: pip install ".[{name}]"'
        raise UsageError(f"{error.name} is not installed; {advice}") from None


def explain(error: Exception) -> str:
    """Describes what is wrong with a user's file, without quoting its contents."""
    from pydantic import ValidationError

    if isinstance(error, UnicodeDecodeError):
        return "not UTF-8 text; save it as UTF-8"
    if isinstance(error, RecursionError):
        return "nested too deeply"
    if not isinstance(error, ValidationError):
        return str(error)
    faults = []
    for fault in error.errors()[:3]:
        reason = fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "extra_forbidden":
            reason = "unknown key"
        if fault["type"] == "model_type" and fault["loc"]:
            reason = "should be a table. In TOML, plain keys go above the first [table]"
        place = ".".join(map(str, fault["loc"]))
        faults.append(f"{place}: {reason}" if place else reason)
    return "; ".join(dict.fromkeys(faults))


@contextmanager
def reading(place: object) -> Iterator[None]:
    """Turns a ValueError into a UsageError that names the user's file, or the part of it."""
    try:
        yield
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{place}: {explain(error)}") from None
