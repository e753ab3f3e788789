"""The pages that replace an API key and show a new one.

A form that makes a key redirects to the page that shows it, so that Reload or Back shows the key
again. The key is stored in a receipt, which can be decrypted only with both that page's URL and the
same browser's cookie.
"""

import hashlib
import secrets

from fastapi import Request, Response
from sqlalchemy.orm import Session

from kit_server import accounts, receipts
from kit_server.refusal import Refusal
from kit_server.tables import User
from kit_server.web.forms import Pages
from kit_server.web.site import CurrentSite, Member, browser_id, go, render, sign_in

router = Pages()


def _secret(request: Request, viewer: User, ticket: str) -> bytes:
    return hashlib.sha256(
        ascii([browser_id(request), viewer.folded_name, ticket]).encode()
    ).digest()


def show_key(request: Request, db: Session, viewer: User, key: str) -> Response:
    """Stores a new key in a receipt, and redirects to the page that shows it.

    Call this in the transaction that makes the key, so that a key is never made and then lost.
    """
    ticket = secrets.token_urlsafe()
    receipts.write(db, _secret(request, viewer, ticket), key.encode())
    return go(request, f"/keys/{ticket}")


@router.get("/keys/{ticket}")
def new_key(request: Request, site: CurrentSite, user: Member, ticket: str) -> Response:
    with site.database.read() as db:
        key = (receipts.read(db, _secret(request, user, ticket)) or b"").decode()
        owner = accounts.holder(db, accounts.digest(key))
    if not key:
        message = (
            "A new key is shown for a day, and only in the browser that made it. If it was not "
            "saved, make another."
        )
        raise Refusal("closed", message)
    if not owner:
        raise Refusal("closed", "That key has been replaced by a newer one.")
    return render(request, "key.html", key=key, owner=owner)


@router.get("/account/key")
def confirm(request: Request, user: Member) -> Response:
    return render(request, "replace_key.html", owner=user)


@router.form("/account/key", page="/account/key")
def replace_own(request: Request, site: CurrentSite, user: Member) -> Response:
    with site.database.write() as db:
        user = db.get_one(User, user.id)
        response = show_key(request, db, user, accounts.rotate(db, user.name, user))
    sign_in(request, user)
    return response
