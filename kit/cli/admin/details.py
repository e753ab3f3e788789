"""`kit admin details`"""

from dataclasses import asdict
from typing import Annotated

import typer

from kit.cli.admin.common import actor, contest, done
from kit.cli.common import Json

app = typer.Typer()


@app.command("details")
def details_(
    name: Annotated[str | None, typer.Option(help="The contest's name.")] = None,
    contact: Annotated[
        str | None, typer.Option(help="How to reach the organisers: an email or web address.")
    ] = None,
    install: Annotated[
        str | None, typer.Option(help="What participants give to `pip install`, such as a git URL.")
    ] = None,
    json: Json = False,
) -> None:
    """Show or set the name, the contact and the install source that the site shows."""
    from kit_server import details

    database, given = contest(), {"name": name, "contact": contact, "install": install}
    if any(text is not None for text in given.values()):
        with database.write() as db:
            details.change(db, actor(), **given)
    with database.read() as db:
        shown = asdict(details.read(db))
    lines = (f"{detail.capitalize()}: {text or 'not set'}" for detail, text in shown.items())
    done(json, "\n".join(lines), shown)
