"""`kit admin user` and `kit admin credit`"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from kit.cli.admin.common import actor, contest, done
from kit.cli.common import Json, console, listing, print_json

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

    from kit_server.tables import User

app = typer.Typer(help="Invite, list, ban and promote.", no_args_is_help=True)
credit_app = typer.Typer(help="Thank those who report loopholes, in public.", no_args_is_help=True)


def _describe(user: "User") -> dict[str, object]:
    role = "organiser" if user.organiser else "participant"
    status = "banned" if user.banned else "active"
    return {"name": user.name, "role": role, "status": status, "origin": user.origin}


@contextmanager
def _changing(name: str, json: bool) -> "Iterator[tuple[Session, User]]":
    from kit_server import accounts

    with contest().write() as db:
        yield db, (user := accounts.named(db, name))
    done(json, "{name}: {role}, {status}.".format_map(_describe(user)), _describe(user))


def _give_key(user: "User", key: str, json: bool) -> None:
    text = f"The key for {user.name}, shown only now. It signs in on the web and with `kit login`:"
    done(json, f"{text}\n{key}", _describe(user) | {"api_key": key})


@app.command()
def add(
    name: str,
    organiser: Annotated[
        bool, typer.Option("--organiser", help="Give the account an organiser's rights.")
    ] = False,
    json: Json = False,
) -> None:
    """Invite someone: make their account, and print its key."""
    from kit_server import accounts

    with contest(create=True).write() as db:
        user, key = accounts.invite(db, actor(), name, organiser=organiser)
    _give_key(user, key, json)


@app.command("list")
def list_(json: Json = False) -> None:
    """List the accounts."""
    from kit_server import accounts

    with contest().read() as db:
        rows = list(map(_describe, accounts.search(db)))
    print_json(rows) if json else console().print(listing(rows, "There are no accounts."))


@app.command()
def rotate(name: str, json: Json = False) -> None:
    """Replace someone's key, and print the new one."""
    from kit_server import accounts

    with contest().write() as db:
        key = accounts.rotate(db, actor(), user := accounts.named(db, name))
    _give_key(user, key, json)


@app.command()
def ban(name: str, reason: Annotated[str, typer.Option()], json: Json = False) -> None:
    """Lock an account out, cancel its runs, and take it off every leaderboard."""
    from kit_server import review

    with _changing(name, json) as (db, user):
        review.ban(db, actor(), user, reason)


@app.command()
def unban(name: str, json: Json = False) -> None:
    """Lift a ban."""
    from kit_server import review

    with _changing(name, json) as (db, user):
        review.unban(db, actor(), user)


@app.command(help="Make someone an organiser.")
@app.command("demote", help="Make an organiser a participant.")
def promote(context: typer.Context, name: str, json: Json = False) -> None:
    from kit_server import accounts

    with _changing(name, json) as (db, user):
        accounts.set_role(db, actor(), user, organiser=context.info_name == "promote")


@credit_app.command("add")
def add_credit(
    name: str, text: Annotated[str, typer.Argument(help="What they reported.")], json: Json = False
) -> None:
    """Credit someone beside the leaderboard."""
    from kit_server import accounts, review

    with contest().write() as db:
        credit = review.credit(db, actor(), accounts.named(db, name), text)
    done(json, f"Credit {credit.id} is now public.", {"number": credit.id})


@credit_app.command("list")
def list_credits(json: Json = False) -> None:
    """List the public credits."""
    from kit_server import board

    with contest().read() as db:
        rows = [{"number": c.id, "name": c.user.name, "text": c.text} for c in board.credits(db)]
    print_json(rows) if json else console().print(listing(rows, "There are no credits."))


@credit_app.command()
def withdraw(number: int, json: Json = False) -> None:
    """Remove a public credit."""
    from kit_server import review

    with contest().write() as db:
        review.withdraw_credit(db, actor(), number)
    done(json, f"Credit {number} is withdrawn.", {"number": number})
