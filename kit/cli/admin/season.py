"""`kit admin season`"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kit.cli.admin.common import Yes, actor, confirm, contest, done
from kit.cli.common import Json, console, listing, plain, print_json
from kit.errors import UsageError

if TYPE_CHECKING:
    from kit_server.database import Database
    from kit_server.seasons import Changes, Time

app = typer.Typer(
    help="Reset the leaderboard; set times, budgets, recipes and the GPU.", no_args_is_help=True
)

Number = Annotated[int | None, typer.Argument(help="A season.", show_default="the current one")]
When = Annotated[str | None, typer.Option(help="Such as 2030-08-31T23:59Z, or `none`.")]
Seconds = Annotated[list[str] | None, typer.Option(metavar="TIER=N", help="A training budget.")]
Daily = Annotated[
    list[str] | None, typer.Option(metavar="TIER=N", help="Attempts for each UTC day.")
]
Gpu = Annotated[
    str | None, typer.Option(metavar="MODEL", help="The GPU that every run must have, or `any`.")
]
Recipes = Annotated[
    list[str] | None, typer.Option("--recipe", metavar="NAME=FILE", help="A dataset's recipe.")
]


def _pairs[T](given: list[str] | None, convert: Callable[[str], T], example: str) -> dict[str, T]:
    try:
        pairs = (pair.split("=", 1) for pair in given or [])
        return {name.strip().lower(): convert(value) for name, value in pairs}
    except ValueError:
        raise UsageError(f"give a name and a value, as in {example}") from None


def _changes(
    opens: When, closes: When, seconds: Seconds, daily: Daily, files: Recipes, gpu: Gpu
) -> "Changes":
    from kit_server import seasons

    times: dict[Time, str | None] = {"opens_at": opens, "closes_at": closes}
    changes = seasons.Changes(
        times={name: seasons.parse_time(text) for name, text in times.items() if text is not None},
        seconds=_pairs(seconds, float, "--seconds easy=30"),
        daily=_pairs(daily, int, "--daily hard=2"),
        gpu=gpu,
    )
    for name, path in _pairs(files, Path, "--recipe hard=private.toml").items():
        if not path.expanduser().is_file():
            raise UsageError(f"there is no file {path}")
        with path.expanduser().open("rb") as file:
            changes.recipes.update(seasons.tried_recipe(name, file))
    return changes


def _show(database: "Database", number: int | None, json: bool) -> None:
    from kit_server import gpus, seasons

    with database.read() as db:
        terms = seasons.terms(db, season := seasons.numbered(db, number))
        warnings = gpus.warnings(db) if season is seasons.current(db) else []
    for warning in warnings:
        print(plain(f"Warning: {warning}"), file=sys.stderr)
    if json:
        times = {"opens_at": season.opens_at, "closes_at": season.closes_at}
        return print_json(
            {"season": season.id, "reason": season.reason, "gpu": season.gpu or None}
            | {name: time and time.isoformat() for name, time in times.items()}
            | {"tiers": [tier.model_dump() for tier in terms], "warnings": warnings}
        )
    print(plain(f"Season {season.id}. {season.reason}".strip()))
    print(seasons.dates(season) + (f" Every run gets one {season.gpu}." if season.gpu else ""))
    rows = [
        {
            "Tier": tier.id,
            "Seconds": f"{tier.training_seconds:g}",
            "Daily": tier.daily_attempts,
            "Datasets": " ".join(dataset.id for dataset in tier.datasets),
        }
        for tier in terms
    ]
    console().print(listing(rows, ""))


@app.command()
def show(number: Number = None, json: Json = False) -> None:
    """Show a season's settings."""
    _show(contest(), number, json)


@app.command("set")
def set_(
    opens: When = None,
    closes: When = None,
    seconds: Seconds = None,
    daily: Daily = None,
    recipes: Recipes = None,
    gpu: Gpu = None,
    json: Json = False,
) -> None:
    """Change the current season's settings."""
    from kit_server import seasons

    changes, database = _changes(opens, closes, seconds, daily, recipes, gpu), contest(create=True)
    changes = seasons.with_tested_key(database, changes)
    with database.write() as db:
        seasons.change(db, actor(), seasons.current(db), changes)
    _show(database, None, json)


def _current(database: "Database") -> int:
    from kit_server import seasons

    with database.read() as db:
        return seasons.current(db).id


def _say_who_is_carried(database: "Database", number: int, carry_over: bool) -> None:
    from kit_server import carrying

    with database.read() as db:
        plan = carrying.plan(db, number)
    terminal = console(stderr=True)
    if not carry_over:
        return terminal.print(f"Nobody is carried over. --carry-over would carry {plan.summary}.")
    rows = [
        {"Entrant": line.name, "Carried": line.uuid[:8] if line.uuid else "no", "Why": line.why}
        for line in plan.lines
    ]
    terminal.print(listing(rows, "This season has no Hard entries."))
    terminal.print(f"This carries over {plan.summary}.")


@app.command()
def reset(
    reason: Annotated[str, typer.Option(help="Shown beside the leaderboard.")],
    keep_key: Annotated[bool, typer.Option("--keep-key", help="Keep Hard's data.")] = False,
    carry_over: Annotated[
        bool, typer.Option("--carry-over", help="Re-grade each entrant's best file, for free.")
    ] = False,
    opens: When = None,
    closes: When = None,
    seconds: Seconds = None,
    daily: Daily = None,
    recipes: Recipes = None,
    gpu: Gpu = None,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Start a new season, with an empty leaderboard and a new Hard key. Nothing is deleted."""
    from kit_server import resets, seasons

    changes, database = _changes(opens, closes, seconds, daily, recipes, gpu), contest()
    _say_who_is_carried(database, number := _current(database), carry_over)
    confirm(f"End season {number} and start a new leaderboard?", yes)
    changes = seasons.with_tested_key(database, changes, new_key=not keep_key)
    with database.write() as db:
        old = seasons.expected(db, number)
        resets.reset(db, actor(), old, reason, changes, carry_over=carry_over)
    _show(database, None, json)


@app.command()
def undo(yes: Yes = False, json: Json = False) -> None:
    """Undo the last reset and restore the previous season. Later uploads stay in the undone one."""
    from kit_server import resets, seasons

    database = contest()
    confirm(f"Undo the reset that began season {(number := _current(database))}?", yes)
    with database.write() as db:
        resets.undo(db, actor(), seasons.expected(db, number))
    _show(database, None, json)


@app.command()
def key(number: Number = None, json: Json = False) -> None:
    """Print a season's Hard key, for `--key-file`."""
    from kit_server import audit, seasons

    with contest().write() as db:
        season = seasons.numbered(db, number)
        audit.record(db, actor(), "read Hard key", f"of season {season.id}")
    done(json, season.hard_key, {"season": season.id, "key": season.hard_key})
