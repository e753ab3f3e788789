"""`kit admin audit`, `export`, `backup` and `restore`"""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from kit.cli.admin.common import Yes, actor, confirm, contest, done
from kit.cli.common import Json, console, listing, print_json
from kit.errors import UsageError

app = typer.Typer()


@app.command()
def audit(limit: Annotated[int, typer.Option(min=1, max=10**9)] = 50, json: Json = False) -> None:
    """Show what organisers have done, newest first."""
    from kit_server.audit import latest

    with contest().read() as db:
        rows = [
            {"at": f"{e.at:%Y-%m-%dT%H:%M:%SZ}", "actor": e.actor, "action": e.action}
            | {"subject": e.subject, "detail": e.detail}
            for e in latest(db, limit)
        ]
    print_json(rows) if json else console().print(listing(rows, "Nothing has been done yet."))


@app.command()
def export(
    table: Annotated[
        Literal["submissions", "leaderboard", "audit"], typer.Argument()
    ] = "submissions",
    season: Annotated[int | None, typer.Option(help="Only this season.")] = None,
    json: Json = False,
) -> None:
    """Print a table as CSV, or as JSON."""
    from kit_server import exports

    with contest().read() as db:
        sys.stdout.buffer.write(exports.export(db, table, "json" if json else "csv", season))


@app.command()
def backup(
    file: Annotated[
        Path | None, typer.Argument(help="A new file, or a folder.", show_default="in KIT_HOME")
    ] = None,
    json: Json = False,
) -> None:
    """Copy the whole contest, Hard's keys included, into one file."""
    from kit_server import backups

    path = backups.back_up(contest(), file)
    done(json, f"Saved {path}. It holds Hard's keys: keep it private.", {"file": str(path)})


@app.command()
def restore(file: Path, yes: Yes = False, json: Json = False) -> None:
    """Restore a backup. Accounts and the audit log are kept, and the rest is backed up first."""
    from kit_server import backups
    from kit_server.contest import locate

    if not file.is_file():
        raise UsageError(f"there is no file {file}")
    confirm(f"Replace the contest in {(database := locate()).place} with {file}?", yes)
    replaced, kept_access = backups.restore(database, actor(), file)
    text = f"Restored. What it replaced is in {replaced}" if replaced else "Restored."
    if not kept_access:
        text += (
            "\nIts accounts or its audit log could not be read. Keys that were replaced since the "
            "backup may work again, and later bans may be lifted: check them."
        )
    done(json, text, {"replaced": replaced and str(replaced), "kept_access": kept_access})
