"""Builds the ASGI application: its routes, body limits, security headers and error responses."""

from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus
from importlib.metadata import version

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.sessions import SessionMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kit.checks.source import MAX_SOURCE_BYTES
from kit.data.keys import own_key, read_key
from kit.errors import UsageError
from kit_server import telemetry
from kit_server.board import Boards
from kit_server.database import Database, DiskError, StorageError
from kit_server.pacing import Paced
from kit_server.refusal import Refusal
from kit_server.uploads import TOO_LARGE
from kit_server.web import admin, api, keys, manual, pages, people, records, signin
from kit_server.web.site import STATUS, Options, Site, as_refusal, go, identify, render, templates

MAX_BODY_BYTES = MAX_SOURCE_BYTES + 16 * 1024
MAX_NEXT_QUERY = 500  # the page to open after signing in is kept in a cookie
_POLICY = (
    "default-src 'none'; img-src 'self'; style-src 'self'; script-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "content-security-policy": _POLICY,
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
}


def _is_api(scope: Scope) -> bool:
    return bool(scope["path"].startswith(("/api/", "/healthz")))


class Guard:
    """Middleware that limits the size of request bodies, and adds security headers to responses.

    A body whose Content-Length is too large is refused without being read. That happens here for
    the API, and in `forms` for pages.
    """

    def __init__(self, app: ASGIApp) -> None:
        self.app, self.limited = app, RequestBodyLimitMiddleware(app, MAX_BODY_BYTES)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
                headers.setdefault("cache-control", "no-cache" if "etag" in headers else "no-store")
            await send(message)

        given = Headers(scope=scope)
        stated = "content-length" in given and "transfer-encoding" not in given
        app: ASGIApp = self.app if stated else self.limited
        if _is_api(scope) and int(given.get("content-length", 0)) > MAX_BODY_BYTES:
            app = await refuse(Request(scope), Refusal("too_large", TOO_LARGE))
        await app(scope, receive, send_with_headers)


def _explain(error: Exception) -> tuple[int, str, Mapping[str, str]]:
    """Returns the status, the message and the headers with which to answer an error."""
    match error:
        case Refusal():
            wait = {"Retry-After": str(int(error.retry_after) + 1)} if error.retry_after else {}
            return STATUS[error.kind], str(error), wait
        case HTTPException():
            message = TOO_LARGE if error.status_code == 413 else error.detail
            return error.status_code, message, error.headers or {}
        case StorageError():
            status = 507 if isinstance(error, DiskError) else 503
            return status, f"{error} Try again later, and tell the organisers.", {}
    return _explain(as_refusal(error))


async def refuse(request: Request, error: Exception) -> Response:
    status, message, headers = _explain(error)
    if isinstance(error, StorageError):
        telemetry.log.error(str(error), extra={"reason": str(error.__cause__)})
    if _is_api(request.scope):
        extra = error.extra if isinstance(error, Refusal) else {}
        return JSONResponse({"detail": message} | extra, status, headers)
    if status == 401:
        if "x-refresh" in request.headers:  # from live.js, which shows its own warning
            return Response(status_code=status)
        query = request.url.query[:MAX_NEXT_QUERY]
        request.session["next"] = request.url.path + (f"?{query}" if query else "")
        return go(request, "/login")
    if not hasattr(request.state, "board") and not isinstance(error, StorageError):
        with suppress(StorageError):  # no route matched, so the visitor is not yet identified
            await identify(request)
    page = render(request, "error.html", status, title=HTTPStatus(status).phrase, message=message)
    page.headers.update(headers)
    return page


def create_app(database: Database, options: Options) -> FastAPI:
    app = FastAPI(
        title="One Layer Deeper",
        version=version("one-layer-kit"),
        docs_url=None,  # these two pages would load assets from other sites
        redoc_url=None,
        redirect_slashes=False,  # behind a proxy, the redirect could drop https
    )
    app.state.site = Site(database, Boards(database), options)
    app.state.github = options.github and signin.github_client(options.github)
    for module in (api, pages, signin, keys, manual, admin, people, records):
        app.include_router(module.router)
    app.mount("/static", StaticFiles(packages=[(__package__, "static"), ("kit.pages", "static")]))
    for kind in (UsageError, StorageError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, refuse)
    app.add_middleware(Guard)
    app.add_middleware(
        SessionMiddleware,
        # The key is kept out of the database, or a leaked backup would let anyone forge a session.
        secret_key=read_key(own_key("session.key")),
        session_cookie="kit_session",
        https_only=(options.public_url or "").startswith("https:"),
    )
    app.add_middleware(Paced)
    app.add_middleware(telemetry.Requests)
    app.state.site.boards.get(None)  # warm the leaderboard and template caches
    for name in templates.list_templates():
        templates.get_template(name)
    return app
