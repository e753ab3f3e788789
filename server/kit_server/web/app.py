"""The ASGI application: its routes, the limits and headers on all of them, and its errors."""

from collections.abc import Mapping
from http import HTTPStatus
from importlib.metadata import version

from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.sessions import SessionMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kit.checks.source import MAX_SOURCE_BYTES
from kit.data import keys
from kit.errors import UsageError
from kit_server import telemetry
from kit_server.board import Boards
from kit_server.database import Database, DiskError, StorageError
from kit_server.pacing import Paced
from kit_server.refusal import Refusal
from kit_server.uploads import TOO_LARGE
from kit_server.web import admin, api, pages, signin
from kit_server.web.site import STATUS, Options, Site, go, identify, render, templates

MAX_BODY_BYTES = MAX_SOURCE_BYTES + 16 * 1024
_POLICY = (
    "default-src 'none'; img-src 'self'; style-src 'self'; script-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "content-security-policy": _POLICY,
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
}


class Guard:
    """Refuses a body by its stated length, unread, and gives every response its headers."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = RequestBodyLimitMiddleware(app, MAX_BODY_BYTES)  # for one of no stated length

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

        app: ASGIApp = self.app
        if int(Headers(scope=scope).get("content-length", 0)) > MAX_BODY_BYTES:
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
        case RequestValidationError():
            faults = (f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors()[:3])
            return _explain(Refusal("invalid", "; ".join(faults)))
        case StorageError():
            status = 507 if isinstance(error, DiskError) else 503
            return status, f"{error} Try again later, and tell the organisers.", {}
    return _explain(Refusal("invalid", str(error)))


async def refuse(request: Request, error: Exception) -> Response:
    status, message, headers = _explain(error)
    if isinstance(error, StorageError):
        telemetry.log.error(str(error), extra={"reason": str(error.__cause__)})
    if request.scope["path"].startswith(("/api/", "/healthz")):
        extra = error.extra if isinstance(error, Refusal) else {}
        return JSONResponse({"detail": message} | extra, status, headers)
    if status == 401:
        if request.method == "GET":
            request.session["next"] = request.url.path
        return go(request, "/login")
    page = render(request, "error.html", status, title=HTTPStatus(status).phrase, message=message)
    page.headers.update(headers)
    return page


def create_app(database: Database, options: Options) -> FastAPI:
    app = FastAPI(
        title="One Layer Deeper",
        version=version("one-layer-kit"),
        docs_url=None,  # these two load outside assets
        redoc_url=None,
        redirect_slashes=False,  # behind a proxy, the redirect could drop https
    )
    app.state.site = Site(database, Boards(database), options)
    app.state.github = options.github and signin.github_client(options.github)
    web = APIRouter(dependencies=[Depends(identify)], include_in_schema=False)
    for module in (pages, signin, admin):
        web.include_router(module.router)
    app.include_router(api.router)
    app.include_router(web)
    app.mount("/static", StaticFiles(packages=[(__package__, "static"), ("kit.pages", "static")]))
    for kind in (UsageError, StorageError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, refuse)
    app.add_middleware(Guard)
    app.add_middleware(
        SessionMiddleware,
        # Not in the database: with it, a stray backup could sign anyone in.
        secret_key=keys.read_key(keys.own_key("session.key")),
        session_cookie="kit_session",
        https_only=(options.public_url or "").startswith("https:"),
    )
    app.add_middleware(Paced)
    app.add_middleware(telemetry.Requests)
    app.state.site.boards.get(None)  # so that no visitor waits for this, or for a template
    for name in templates.list_templates():
        templates.get_template(name)
    return app
