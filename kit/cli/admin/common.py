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
    """Opens the contest. Only a command that sets one up may create it."""
    from kit_server.contest import locate, open_contest

    if not (
        database := locate(must_exist=not create)
    ).schema():  # as when KIT_HOME is not the server's
        print(plain(f"Starting a new contest in {database.place}"), file=sys.stderr)
    atexit.register(database.engine.dispose)  # so that SQLite folds its log into the file
    return open_contest(database)


def actor() -> str:
    """For the audit log."""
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
