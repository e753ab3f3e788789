"""`kit doctor`"""

import typer

from kit.cli.common import Json, console, plain, print_json


def doctor(json: Json = False) -> None:
    """Show what this machine can do, and how to fix what it cannot."""
    from kit.judge.diagnose import diagnose
    from kit.lab.health import diagnose_ledger

    checks = [*diagnose(), diagnose_ledger()]
    if json:
        print_json({check.name: check.model_dump(exclude={"name"}) for check in checks})
    else:
        from rich.table import Table
        from rich.text import Text

        grid = Table.grid(padding=(0, 2))
        for check in checks:
            colour = {"ok": "green", "limited": "yellow", "broken": "red"}[check.status]
            detail = Text(plain(check.detail), overflow="fold")
            grid.add_row(Text(check.status, colour), check.name, detail)
        console().print(grid)
    raise typer.Exit(any(check.status == "broken" for check in checks))
