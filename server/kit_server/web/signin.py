"""The pages that sign in with a key or with GitHub, register, and sign out."""

from typing import Annotated, Any

import httpx2
from authlib.integrations.starlette_client import OAuth, OAuthError
from fastapi import Form, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel

from kit_server import accounts
from kit_server.refusal import Refusal, about
from kit_server.tables import User
from kit_server.web.forms import Pages
from kit_server.web.keys import show_key
from kit_server.web.site import CurrentSite, GitHub, Member, address, go, render, sign_in, sign_out

router = Pages()


class Profile(BaseModel):
    id: int
    login: str


def github_client(github: GitHub) -> Any:
    """Returns GitHub's OAuth client. It requests no scope, as the public profile is enough."""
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


@router.get("/login")
def login_form(request: Request) -> Response:
    return render(request, "login.html")


@router.form("/login", page="/login")
def login(request: Request, site: CurrentSite, key: Annotated[str, Form()] = "") -> Response:
    with about("key"):
        return _enter(request, site.holder(accounts.digest(key)))


@router.form("/logout", page="/account")
def logout(request: Request, site: CurrentSite) -> Response:
    """Ends all of the account's web sessions, which also invalidates any copy of this cookie."""
    if user := request.state.user:
        with site.database.write() as db:
            db.get_one(User, user.id).sign_outs += 1
    sign_out(request)
    return go(request, "/", "You are signed out.")


@router.form("/register", page="/login", public=True)
def register(request: Request, site: CurrentSite, name: Annotated[str, Form()] = "") -> Response:
    site.require_open_registration()
    with about("name"), site.database.write() as db:
        user, key = accounts.register(db, name)
        response = show_key(request, db, user, key)
    sign_in(request, user)
    return response


@router.get("/account")
def account(request: Request, user: Member) -> Response:
    return render(request, "account.html")


def _github(request: Request) -> Any:
    if not request.app.state.github:
        raise Refusal("not_found", "This server has no GitHub sign-in.")
    return request.app.state.github


@router.get("/auth/github")
async def to_github(request: Request) -> Response:
    back = f"{address(request)}/auth/github/callback"
    redirect: Response = await _github(request).authorize_redirect(request, back)
    return redirect


@router.get("/auth/github/callback")
async def from_github(request: Request, site: CurrentSite) -> Response:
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
