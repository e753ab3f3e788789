"""Stores receipts: short-lived records of the response to a submitted web form.

A receipt is stored under a digest of a secret, and encrypted with a key derived from that secret.
The secret comes from the visitor's browser and is never stored. A receipt can therefore hold a new
API key without the database or a backup revealing it.
"""

import base64
import hmac
from datetime import timedelta

from cryptography.fernet import Fernet
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from kit_server.tables import Receipt, now

LIFETIME = timedelta(days=1)


def _digest(secret: bytes) -> str:
    return hmac.digest(secret, b"name", "sha256").hex()


def _cipher(secret: bytes) -> Fernet:
    return Fernet(base64.urlsafe_b64encode(hmac.digest(secret, b"key", "sha256")))


def read(db: Session, secret: bytes) -> bytes | None:
    """Returns a receipt's content, b"" if it is only reserved, or None if there is no receipt."""
    fresh = select(Receipt).where(Receipt.created_at > now() - LIFETIME)
    if not (found := db.scalar(fresh.filter_by(digest=_digest(secret)))):
        return None
    return _cipher(secret).decrypt(found.content) if found.content else b""


def reserve(db: Session, secret: bytes) -> bool:
    """Reserves a receipt, and returns False if it already exists. Also deletes expired receipts."""
    db.execute(delete(Receipt).where(Receipt.created_at <= now() - LIFETIME))
    if db.get(Receipt, _digest(secret)):
        return False
    db.add(Receipt(digest=_digest(secret)))
    return True


def release(db: Session, secret: bytes) -> None:
    db.execute(delete(Receipt).filter_by(digest=_digest(secret)))


def write(db: Session, secret: bytes, content: bytes) -> None:
    encrypted = _cipher(secret).encrypt(content)
    db.merge(Receipt(digest=_digest(secret), content=encrypted, created_at=now()))
