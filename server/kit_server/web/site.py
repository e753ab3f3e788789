"""What every route shares: who is asking, the guard against forged forms, and rendering.

The API knows a caller by a bearer key alone and the pages by a signed cookie alone, so another site
can make a browser do nothing but post a form, which must carry its session's token.
"""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, TypedDict, TypeVar

from fastapi import Depends, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from kit.pages.html import environment
from kit_server import accounts, seasons
from kit_server.board import Boards
from kit_server.database import Database
from kit_server.refusal import Kind, Refusal
from kit_server.tables import User

PAGE_ROWS = 50
STATUS: dict[Kind, int] = {
    "invalid": 400,
    "unauthenticated": 401,
    "forbidden": 403,
    "not_found": 404,
    "conflict": 409,
    "closed": 410,
    "too_large": 413,
    "rate_limited": 429,
}
A = TypeVar("A")
T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class GitHub:
    client_id: str
    client_secret: str = field(repr=False)
    url: str
    api_url: str


@dataclass(frozen=True, kw_only=True)
class Options:
    open_registration: bool = False
    github: GitHub | None = None
    public_url: str | None = None


@dataclass(frozen=True)
class Site:
    database: Database
    boards: Boards
    options: Options

    async def look_up(self, function: Callable[[A], T], argument: A) -> T:
        """On the event loop where it can be: a thread would fight the requests that wait for it."""
        if self.database.reads_wait:
            return await run_in_threadpool(function, argument)
        return function(argument)

    def holder(self, key_hash: str) -> User | None:
        with self.database.read() as db:
            return accounts.holder(db, key_hash)


async def site_of(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


Here = Annotated[Site, Depends(site_of)]
Page = Annotated[int, Query(ge=1, le=10**6)]
_bearer = HTTPBearer(auto_error=False)


def _caller(
    site: Here, given: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
) -> User:
    if not given:
        raise Refusal("unauthenticated", "Send your key as `Authorization: Bearer KEY`.")
    return accounts.admitted(site.holder(accounts.digest(given.credentials)))


async def identify(request: Request) -> None:
    """For every page. A session ends when its account's key is replaced, or signs out."""
    key_hash, site = request.session.get("key"), await site_of(request)
    user = await site.look_up(site.holder, key_hash) if key_hash else None
    current = user and user.sign_outs == request.session.get("sign_outs", 0)
    request.state.user = user if current else None
    if request.method == "POST":
        given, wanted = (await request.form()).get("csrf"), request.session.get("csrf")
        if not (wanted and secrets.compare_digest(ascii(given), ascii(wanted))):
            raise Refusal(
                "forbidden", "That form has expired. Go back, reload the page and try again."
            )


async def _member(request: Request) -> User:
    return accounts.admitted(request.state.user)


async def organiser(user: Annotated[User, Depends(_member)]) -> User:
    if not user.organiser:
        raise Refusal("forbidden", "This page is for organisers.")
    return user


Caller = Annotated[User, Depends(_caller)]
Member = Annotated[User, Depends(_member)]
Organiser = Annotated[User, Depends(organiser)]


def sign_in(request: Request, user: User) -> None:
    request.session.clear()
    request.session.update(
        key=user.key_hash, sign_outs=user.sign_outs, csrf=secrets.token_urlsafe()
    )
    request.state.user = user


def duration(seconds: float) -> str:
    return f"{seconds / 60:,g} min" if seconds > 60 and seconds % 60 == 0 else f"{seconds:,g} s"


templates = environment(__package__)
templates.globals.update(why_closed=seasons.why_closed, dates=seasons.dates, PAGE_ROWS=PAGE_ROWS)
templates.filters.update(duration=duration, stamp=seasons.stamp)


def render(request: Request, name: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    session = request.session
    page = templates.get_template(name).render(
        request=request,
        user=getattr(request.state, "user", None),
        options=request.app.state.site.options,
        csrf=lambda: session.setdefault("csrf", secrets.token_urlsafe()),
        notice=session.pop("notice", None),
        **values,
    )
    return HTMLResponse(page, status)


def go(request: Request, path: str, notice: str = "") -> RedirectResponse:
    if notice:
        request.session["notice"] = notice
    return RedirectResponse(path, 303)


class Window(TypedDict):
    limit: int
    offset: int


def window(page: int) -> Window:
    """One row more than a page shows, which tells whether there is another page."""
    return {"limit": PAGE_ROWS + 1, "offset": (page - 1) * PAGE_ROWS}
