"""Signing in on the web, by key or by GitHub; registering; and one's own key."""

from typing import Annotated, Any

import httpx2
from authlib.integrations.starlette_client import OAuth, OAuthError
from fastapi import APIRouter, Form, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel

from kit_server import accounts
from kit_server.refusal import Refusal
from kit_server.tables import User
from kit_server.web import api
from kit_server.web.site import STATUS, GitHub, Here, Member, go, render, sign_in

router = APIRouter()


class Profile(BaseModel):
    id: int
    login: str


def github_client(github: GitHub) -> Any:
    """It asks for no scope: a public profile is all that is needed."""
    return OAuth().register(
        "github",
        client_id=github.client_id,
        client_secret=github.client_secret,
        authorize_url=f"{github.url}/login/oauth/authorize",
        access_token_url=f"{github.url}/login/oauth/access_token",
        api_base_url=f"{github.api_url}/",
        client_kwargs={
            "verify": httpx2.create_ssl_context(),  # or each request would make its own
            "code_challenge_method": "S256",
            "token_endpoint_auth_method": "client_secret_post",
        },
    )


def _enter(request: Request, user: User | None) -> Response:
    wanted = request.session.get("next", "/runs")
    sign_in(request, accounts.admitted(user))
    return go(request, wanted)


def _show_key(request: Request, site: Here, key: str) -> Response:
    user = accounts.admitted(site.holder(accounts.digest(key)))
    sign_in(request, user)
    return render(request, "key.html", key=key, name=user.name)


@router.get("/login")
def login_form(request: Request) -> Response:
    return render(request, "login.html", refusal=None)


@router.post("/login")
def login(request: Request, site: Here, key: Annotated[str, Form()] = "") -> Response:
    try:
        return _enter(request, site.holder(accounts.digest(key)))
    except Refusal as refusal:
        return render(request, "login.html", STATUS[refusal.kind], refusal=refusal)


@router.post("/logout")
def logout(request: Request, site: Here) -> Response:
    """Ends all of the account's web sessions, and so any copy of this one's cookie."""
    if user := request.state.user:
        with site.database.write() as db:
            db.get_one(User, user.id).sign_outs += 1
    request.session.clear()
    return go(request, "/")


@router.post("/register")
def register(request: Request, site: Here, name: Annotated[str, Form()] = "") -> Response:
    try:
        return _show_key(request, site, api.register(site, name).api_key)
    except Refusal as refusal:
        return render(request, "login.html", STATUS[refusal.kind], refusal=refusal)


@router.get("/account")
def account(request: Request, user: Member) -> Response:
    return render(request, "account.html")


@router.post("/account/key")
def rotate(request: Request, site: Here, user: Member) -> Response:
    return _show_key(request, site, api.rotate(site, user).api_key)


def _github(request: Request) -> Any:
    if not request.app.state.github:
        raise Refusal("not_found", "This server has no GitHub sign-in.")
    return request.app.state.github


@router.get("/auth/github")
async def to_github(request: Request, site: Here) -> Response:
    base = site.options.public_url or str(request.base_url).rstrip("/")
    back = f"{base}/auth/github/callback"
    redirect: Response = await _github(request).authorize_redirect(request, back)
    return redirect


@router.get("/auth/github/callback")
async def from_github(request: Request, site: Here) -> Response:
    try:
        token = await _github(request).authorize_access_token(request)
        answer = await _github(request).get("user", token=token)
        profile = Profile.model_validate_json(answer.raise_for_status().content)
    except (OAuthError, httpx2.HTTPError, ValueError):
        raise Refusal(
            "invalid", "GitHub did not confirm who you are. Try signing in again."
        ) from None

    def account() -> User:
        with site.database.write() as db:
            return accounts.from_github(db, profile.id, profile.login)

    return _enter(request, await run_in_threadpool(account))
