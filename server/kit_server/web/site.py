"""What all routes share: identifying the visitor, and rendering pages.

The API accepts only a bearer key, and the pages accept only a signed cookie. So the most that
another site can make a browser do is post a form, and a form needs its session's CSRF token.
"""

import re
import secrets
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, TypedDict

from fastapi import Depends, Form, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.datastructures import FormData

from kit.judge.result import OUTPUT_KEPT
from kit.pages.html import environment
from kit.pages.text import as_on_a_terminal
from kit_server import accounts, seasons
from kit_server.board import Boards
from kit_server.database import Database
from kit_server.details import Details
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

    async def look_up[A, T](self, function: Callable[[A], T], argument: A) -> T:
        """Runs a quick database read: on the event loop, or in a thread if reads can block.

        The event loop is faster, since a thread would compete with the requests that are waiting
        for it.
        """
        if self.database.reads_wait:
            return await run_in_threadpool(function, argument)
        return function(argument)

    def require_open_registration(self) -> None:
        if not self.options.open_registration:
            message = "Accounts here are by invitation: ask an organiser for a key."
            raise Refusal("forbidden", message)

    def holder(self, key_hash: str) -> User | None:
        with self.database.read() as db:
            return accounts.holder(db, key_hash)


async def site_of(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


CurrentSite = Annotated[Site, Depends(site_of)]
Text = Annotated[str, Form()]
Page = Annotated[int, Query(ge=1, le=10**6)]
_bearer = HTTPBearer(auto_error=False)


def _caller(
    site: CurrentSite, given: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
) -> User:
    if not given:
        raise Refusal("unauthenticated", "Send your key as `Authorization: Bearer KEY`.")
    return accounts.admitted(site.holder(accounts.digest(given.credentials)))


async def identify(request: Request) -> None:
    """Puts the visitor's account and the current leaderboard in `request.state`, for every page.

    A session ends when its account's key is replaced, or when the account signs out.
    """
    key_hash, site = request.session.get("key"), await site_of(request)
    user = await site.look_up(site.holder, key_hash) if key_hash else None
    current = user and user.sign_outs == request.session.get("sign_outs", 0)
    request.state.user = user if current else None
    request.state.board = await site.look_up(site.boards.get, None)


async def _member(request: Request) -> User:
    return accounts.admitted(request.state.user)


async def organiser(user: Annotated[User, Depends(_member)]) -> User:
    if not user.organiser:
        raise Refusal("forbidden", "This page is for organisers.")
    return user


Caller = Annotated[User, Depends(_caller)]
Member = Annotated[User, Depends(_member)]
Organiser = Annotated[User, Depends(organiser)]


def browser_id(request: Request) -> str:
    """Returns this browser's secret id. Unlike the rest of the session, it survives signing in or
    out.
    """
    return str(request.session.setdefault("browser", secrets.token_urlsafe()))


def _form_token(request: Request) -> str:
    browser_id(request)  # set it now, so that both requests of a double click have it
    guard = request.session.setdefault("csrf", secrets.token_urlsafe())
    return f"{guard}.{secrets.token_urlsafe(16)}"


def sign_out(request: Request) -> None:
    browser = browser_id(request)
    request.session.clear()
    request.session["browser"] = browser


def sign_in(request: Request, user: User) -> None:
    sign_out(request)
    request.session.update(
        key=user.key_hash, sign_outs=user.sign_outs, csrf=secrets.token_urlsafe()
    )
    request.state.user = user


def as_refusal(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, RequestValidationError):
        faults = error.errors()[:3]
        message = "; ".join(f"{fault['loc'][-1]}: {fault['msg']}" for fault in faults)
        return Refusal("invalid", message, field=str(faults[0]["loc"][-1]))
    return Refusal("invalid", str(error))


@dataclass(frozen=True)
class RefusedForm:
    """A refused form, kept so that its page can show the error and what was typed."""

    action: str
    refusal: Refusal
    typed: FormData

    def text(self, name: str, default: str, index: int = 0) -> str:
        """Returns what was typed in a field. `index` chooses among fields that share a name."""
        given = self.typed.getlist(name)[index : index + 1]
        return given[0] if given and isinstance(given[0], str) else default


def contact_link(contact: str) -> str:
    """Returns the link for a contact that is an email address or a URL, and otherwise ""."""
    if re.fullmatch(r"https?://\S+", contact):
        return contact
    return f"mailto:{contact}" if re.fullmatch(r"[\w.+-]+@[\w.-]+", contact) else ""


def address(request: Request) -> str:
    """Returns the site's URL, as visitors reach it."""
    site: Site = request.app.state.site
    return site.options.public_url or str(request.base_url).rstrip("/")


def duration(seconds: float) -> str:
    return f"{seconds / 60:,g} min" if seconds > 60 and seconds % 60 == 0 else f"{seconds:,g} s"


templates = environment(__package__)
templates.globals.update(why_closed=seasons.why_closed, dates=seasons.dates, PAGE_ROWS=PAGE_ROWS)
templates.globals.update(OUTPUT_KEPT=OUTPUT_KEPT, address=address, form_token=_form_token)
templates.filters.update(duration=duration, stamp=seasons.stamp, contact_link=contact_link)
templates.filters.update(shell=shlex.quote, terminal=as_on_a_terminal)


def render(request: Request, name: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    board, mistake = (getattr(request.state, name, None) for name in ("board", "mistake"))
    page = templates.get_template(name).render(
        request=request,
        user=getattr(request.state, "user", None),
        options=request.app.state.site.options,
        contest=board.details if board else Details(),
        mistake=mistake if status == 200 else None,
        # A background refresh must not consume a notice that is meant for another page.
        notice=None if "x-refresh" in request.headers else request.session.pop("notice", None),
        **values,
    )
    return HTMLResponse(page, STATUS[mistake.refusal.kind] if mistake and status == 200 else status)


def go(request: Request, path: str, notice: str = "") -> RedirectResponse:
    """Redirects to a page, which shows the notice once."""
    if notice:
        request.session["notice"] = notice
    return RedirectResponse(path, 303)


class Window(TypedDict):
    limit: int
    offset: int


def window(page: int) -> Window:
    """Returns a page's limit and offset. One extra row shows whether there is a next page."""
    return {"limit": PAGE_ROWS + 1, "offset": (page - 1) * PAGE_ROWS}
