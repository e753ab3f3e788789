"""`kit admin`, which works directly on the contest's database, even while a server is running."""

import typer

from kit.cli.admin import details, records, runs, season, users

app = typer.Typer(help="Organise the contest in KIT_HOME.", no_args_is_help=True)
app.add_typer(users.app, name="user")
app.add_typer(users.credit_app, name="credit")
app.add_typer(season.app, name="season")
app.add_typer(details.app)
app.add_typer(runs.app)
app.add_typer(records.app)
