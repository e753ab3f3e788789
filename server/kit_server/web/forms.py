"""The route class of every page. It identifies the visitor, and makes each form act only once.

A form's hidden token has two parts: the session's CSRF token, and a nonce that is new each time the
form is rendered. Two requests are duplicates if they have the same browser, token and field values.

- The first request reserves a receipt, runs the endpoint, and stores its redirect in the receipt.
- A duplicate, as from a double click or a reload, waits for that receipt and gets the same
  redirect. It also gets the same session changes, since the browser may have dropped the first
  response.
- A refused form leaves no receipt. Its page is rendered again, with the error and what was typed.

Receipts are stored in the database, so this works across restarts and with several servers.
"""

import asyncio
import hashlib
import secrets
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic
from typing import Any
from urllib.parse import quote

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.datastructures import FormData
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from kit.errors import UsageError
from kit_server import receipts
from kit_server.database import Database, StorageError
from kit_server.refusal import Refusal
from kit_server.telemetry import log
from kit_server.web.site import RefusedForm, as_refusal, browser_id, go, identify, site_of

MAX_FORM_BYTES = 10**6
WAIT_SECONDS = 120.0  # how long a duplicate waits for the first request
POLL_SECONDS = 0.1
_EXPIRED = "That form has expired, so nothing was done. Open its page again."
_UNFINISHED = (
    "You have already sent that form, and the server has not recorded how it ended. Check "
    "whether it took effect before you open it again."
)
Handler = Callable[[Request], Coroutine[Any, Any, Response]]


@dataclass(frozen=True)
class _Form:
    page: str
    too_large: str
    public: bool
    max_bytes: int


class _Redirect(BaseModel):
    location: str
    session: dict[str, Any]  # the entries that changed; None for one that was removed


_forms: dict[Callable[..., Any], _Form] = {}  # by endpoint


class Pages(APIRouter):
    def __init__(self, **options: Any) -> None:
        super().__init__(route_class=_Route, include_in_schema=False, **options)

    def form[F: Callable[..., Any]](
        self,
        path: str,
        *,
        page: str,
        too_large: str = "That form is too large.",
        public: bool = False,
        max_bytes: int = MAX_FORM_BYTES,
    ) -> Callable[[F], F]:
        """Declares a form's endpoint, which must either redirect or raise a refusal.

        `page` is the path that shows the form, and may use the parameters of `path`. A `public`
        form changes the contest for a visitor who is not signed in. `max_bytes` applies only to
        organisers.
        """

        def declare(endpoint: F) -> F:
            _forms[endpoint] = _Form(page, too_large, public, max_bytes)
            return self.post(path)(endpoint)

        return declare


class _Route(APIRoute):
    def get_route_handler(self) -> Handler:
        handler = super().get_route_handler()
        form = _forms[self.endpoint] if "POST" in (self.methods or ()) else None

        async def handle(request: Request) -> Response:
            await identify(request)
            return await (_receive(request, form, handler) if form else handler(request))

        return handle


async def _receive(request: Request, form: _Form, handler: Handler) -> Response:
    user, typed = request.state.user, FormData()
    most = form.max_bytes if user and user.organiser else MAX_FORM_BYTES
    try:
        if int(request.headers.get("content-length", 0)) > most:
            raise Refusal("too_large", form.too_large, field="file")
        async with request.form(max_files=2) as typed:
            return await _act_once(request, typed, handler, reserve=bool(user) or form.public)
    except ClientDisconnect:  # as after the second click on a long upload
        return Response(status_code=400)
    except (UsageError, RequestValidationError) as error:
        refusal, page = as_refusal(error), form.page.format(**request.path_params)
        if refusal.kind == "forbidden" and not refusal.field:
            raise
        if refusal.kind == "unauthenticated" and not refusal.field:
            request.session["next"] = quote(page)
            return go(request, "/login", "You were signed out, so nothing was done. Sign in again.")
        request.state.mistake = RefusedForm(request.url.path, refusal, typed)
        return _Page(page)


async def _act_once(
    request: Request, typed: FormData, handler: Handler, *, reserve: bool
) -> Response:
    """Runs the form's handler or, for a duplicate request, repeats the first response.

    `reserve` is False for a signed-out visitor's form that is not public. Such a form can only sign
    in, which is harmless to repeat and must work while the disk is full.
    """
    database, session = (await site_of(request)).database, request.session
    guard = str(typed.get("csrf")).partition(".")[0]
    genuine = "csrf" in session and secrets.compare_digest(ascii(guard), ascii(session["csrf"]))
    # A forged form must not give a browser id to a session that has none.
    browser = browser_id(request) if genuine else session.get("browser", "")
    secret = await run_in_threadpool(_secret, browser, request.url.path, typed)
    deadline = monotonic() + WAIT_SECONDS
    while (receipt := await run_in_threadpool(_open, database, secret, reserve and genuine)) == b"":
        if monotonic() > deadline:
            raise Refusal("conflict", _UNFINISHED)
        await asyncio.sleep(POLL_SECONDS)
    if receipt:
        redirect = _Redirect.model_validate_json(receipt)
        if genuine:  # otherwise the browser already has a newer session
            for name, value in redirect.session.items():
                session.pop(name, None) if value is None else session.update({name: value})
        return RedirectResponse(redirect.location, 303)
    if not genuine:
        raise Refusal("forbidden", _EXPIRED)
    before = dict(session)
    try:
        response = await handler(request)
    except Exception:
        if reserve:
            with suppress(StorageError):
                await run_in_threadpool(_release, database, secret)
        raise
    if not (reserve or request.state.user):  # so that signed-out visitors cannot fill the table
        return response
    changes = {n: session.get(n) for n in {*before, *session} if session.get(n) != before.get(n)}
    redirect = _Redirect(location=response.headers["location"], session=changes)
    await run_in_threadpool(_record, database, secret, redirect)
    return response


def _secret(browser: str, path: str, typed: FormData) -> bytes:
    """Returns a hash that is the same for duplicate requests, and differs for all others."""
    parts: list[object] = [browser, path]
    for name, value in typed.multi_items():
        if isinstance(value, str):
            parts.append((name, value))
        else:
            digest = hashlib.file_digest(value.file, "sha256")  # type: ignore[call-overload]
            value.file.seek(0)
            parts.append((name, value.filename, digest.digest()))
    return hashlib.sha256(ascii(parts).encode()).digest()


def _open(database: Database, secret: bytes, reserve: bool) -> bytes | None:
    """Looks up the receipt and, with `reserve`, reserves it if there is none.

    Returns its content, b"" while another request is being handled, or None if this is the first.
    """
    with database.read() as db:
        receipt = receipts.read(db, secret)
    if receipt is not None or not reserve:
        return receipt
    with database.write() as db:
        return None if receipts.reserve(db, secret) else b""


def _release(database: Database, secret: bytes) -> None:
    with database.write() as db:
        receipts.release(db, secret)


def _record(database: Database, secret: bytes, redirect: _Redirect) -> None:
    """Stores the receipt. A failure is only logged, since the form has already taken effect."""
    try:
        with database.write() as db:
            receipts.write(db, secret, redirect.model_dump_json().encode())
    except StorageError as error:
        log.error("A form's receipt was not stored", extra={"reason": str(error)})


class _Page(Response):
    """Responds with the page that a GET of `path` gives, using the same session and
    `request.state`.
    """

    def __init__(self, path: str) -> None:
        super().__init__()
        self.path = path

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        routed = ("fastapi", "route", "endpoint", "path_params")
        kept = {name: value for name, value in scope.items() if name not in routed}
        asked = {"method": "GET", "path": self.path, "query_string": b""}
        await scope["app"].router(kept | asked, receive, send)
