"""What the `kit admin` commands share."""

import atexit
import getpass
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from kit.cli.common import plain, print_json
from kit.errors import UsageError

if TYPE_CHECKING:
    from kit_server.database import Database

Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]


def contest(*, create: bool = False) -> "Database":
    """Opens the contest. Only commands that set up a contest pass `create`."""
    from kit_server.contest import locate, open_contest

    if not (
        database := locate(must_exist=not create)
    ).schema():  # say so, in case KIT_HOME is not the server's
        print(plain(f"Starting a new contest in {database.place}"), file=sys.stderr)
    atexit.register(database.engine.dispose)  # makes SQLite merge its write-ahead log into the file
    return open_contest(database)


def actor() -> str:
    """Returns the name under which the audit log records this user."""
    try:
        return f"{getpass.getuser()} (kit admin)"
    except (KeyError, OSError):  # a container's user may have no name
        return "(kit admin)"


def confirm(question: str, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise UsageError(f"{question} Give --yes to go ahead.")
    typer.confirm(plain(question), abort=True, err=True)


def done(json: bool, text: str, value: object) -> None:
    print_json(value) if json else print(plain(text))
