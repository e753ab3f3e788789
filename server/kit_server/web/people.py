"""The organisers' pages about accounts. Each action is a call that `kit admin` makes too."""

from typing import Annotated, Literal
from urllib.parse import urlencode

from fastapi import Depends, Form, Request, Response
from sqlalchemy.orm import Session

from kit_server import accounts, board, review
from kit_server.refusal import Refusal, about
from kit_server.tables import User
from kit_server.web.forms import Pages
from kit_server.web.keys import show_key
from kit_server.web.site import CurrentSite, Organiser, Page, Text, go, organiser, render, window

PAGE = "/admin/people"
router = Pages(prefix="/admin", dependencies=[Depends(organiser)])
_CHANGED = {
    "ban": "is banned",
    "unban": "is not banned",
    "promote": "is an organiser",
    "demote": "is a participant",
    "credit": "is credited beside the leaderboard",
}


@router.get("/people")
def people(request: Request, site: CurrentSite, search: str = "", page: Page = 1) -> Response:
    with site.database.read() as db:
        rows, credits = accounts.search(db, search, **window(page)), board.credits(db)
        return render(request, "admin/people.html", rows=rows, page=page, credits=credits)


@router.form("/people", page=PAGE)
def invite(
    request: Request,
    site: CurrentSite,
    user: Organiser,
    name: Text = "",
    organiser: Annotated[bool, Form()] = False,
) -> Response:
    with about("name"), site.database.write() as db:
        _, key = accounts.invite(db, user.name, name, organiser=organiser)
        return show_key(request, db, user, key)


def _another(db: Session, user: User, name: str) -> User:
    if (found := accounts.named(db, name)).id == user.id:
        raise Refusal("conflict", "That is your own account. Another organiser can change it.")
    return found


@router.form("/people/change", page=PAGE)
def change_account(
    request: Request,
    site: CurrentSite,
    user: Organiser,
    action: Annotated[Literal["ban", "unban", "promote", "demote", "key", "credit"], Form()],
    name: Text = "",
    reason: Text = "",
) -> Response:
    with about("name"), site.database.write() as db:
        target = accounts.named(db, name) if action == "credit" else _another(db, user, name)
        match action:
            case "ban":
                review.ban(db, user.name, target, reason)
            case "unban":
                review.unban(db, user.name, target)
            case "promote" | "demote":
                accounts.set_role(db, user.name, target, organiser=action == "promote")
            case "credit":
                review.credit(db, user.name, target, reason)
            case "key":
                return go(request, f"{PAGE}/key?{urlencode({'name': target.name})}")
    return go(request, PAGE, f"{target.name} {_CHANGED[action]}.")


@router.get("/people/key")
def confirm_key(request: Request, site: CurrentSite, user: Organiser, name: str = "") -> Response:
    with site.database.read() as db:
        return render(request, "replace_key.html", owner=_another(db, user, name))


@router.form("/people/key", page=PAGE)
def replace_key(request: Request, site: CurrentSite, user: Organiser, name: Text = "") -> Response:
    with site.database.write() as db:
        key = accounts.rotate(db, user.name, _another(db, user, name))
        return show_key(request, db, user, key)


@router.form("/credits/{number}/withdraw", page=PAGE)
def withdraw_credit(request: Request, site: CurrentSite, user: Organiser, number: int) -> Response:
    with site.database.write() as db:
        review.withdraw_credit(db, user.name, number)
    return go(request, PAGE, "The credit is withdrawn.")
