"""Accounts and their API keys. A key is 256 random bits, so a plain SHA-256 hash protects it."""

import hashlib
import secrets
from datetime import timedelta

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from kit_server import audit, names
from kit_server.refusal import Refusal, one_line
from kit_server.tables import SignupMethod, User, now

REGISTRATIONS_AN_HOUR = 200


def digest(key: str) -> str:
    return hashlib.sha256(key.strip().encode(errors="replace")).hexdigest()


def _named(db: Session, name: str) -> User | None:
    return db.scalar(select(User).where(User.folded_name == names.fold(name)))


def _lookalike(db: Session, name: str) -> User | None:
    """Returns the account with this name or, failing that, one whose name looks the same."""
    alike = select(User).filter_by(skeleton=names.skeleton(name)).order_by(User.id).limit(1)
    return _named(db, name) or db.scalar(alike)


def named(db: Session, name: str) -> User:
    if user := _named(db, name := one_line(name, "a name", names.MAX_NAME)):
        return user
    alike = _lookalike(db, name)
    hint = f" {alike.name} looks the same, but has other characters: copy it." if alike else ""
    raise Refusal("not_found", f"No account is called {name}.{hint}")


def holder(db: Session, key_hash: str) -> User | None:
    """Returns the account whose key has this hash."""
    return db.scalar(select(User).where(User.key_hash == key_hash))


def admitted(user: User | None) -> User:
    """Returns the user. Raises Refusal if there is none, or they are banned."""
    if not user:
        raise Refusal("unauthenticated", "That key is unknown, or has been replaced.")
    if user.banned:
        why = f" The reason: {user.ban_reason}" if user.ban_reason else ""
        raise Refusal("forbidden", f"This account is banned.{why}")
    return user


def _new_key(user: User) -> str:
    key = "kit_" + secrets.token_hex(32)
    user.key_hash, user.key_prefix = digest(key), key[:10]
    return key


def _create(db: Session, name: str, origin: SignupMethod) -> tuple[User, str]:
    if _lookalike(db, name := names.checked(name)):
        how = "is taken" if _named(db, name) else "looks like one that is taken"
        raise Refusal("conflict", f"The name {name} {how}.")
    user = User(
        name=name, folded_name=names.fold(name), skeleton=names.skeleton(name), origin=origin
    )
    key = _new_key(user)
    db.add(user)
    db.flush()
    return user, key


def invite(db: Session, actor: str, name: str, *, organiser: bool = False) -> tuple[User, str]:
    user, key = _create(db, name, "invited")
    user.organiser = organiser
    audit.record(db, actor, "add organiser" if organiser else "add participant", user.name)
    return user, key


def register(db: Session, name: str, origin: SignupMethod = "open") -> tuple[User, str]:
    recent = (User.origin == origin) & (User.created_at > now() - timedelta(hours=1))
    if db.scalars(select(func.count()).where(recent)).one() >= REGISTRATIONS_AN_HOUR:
        raise Refusal(
            "rate_limited", "Too many accounts were made in the last hour. Try later.", 600
        )
    return _create(db, name, origin)


def from_github(db: Session, github_id: int, login: str) -> User:
    """Finds or creates the account of a GitHub user.

    Accounts are matched by GitHub id, because a login can be given up and taken by someone else.
    """
    user = db.scalar(select(User).where(User.github_id == str(github_id)))
    if not user:
        name = f"{login}-{secrets.token_hex(2)}" if _lookalike(db, login) else login
        user, _ = register(db, name, "github")
    user.github_id, user.github_login = str(github_id), login
    return user


def rotate(db: Session, actor: str, user: User) -> str:
    """Replaces the account's key and returns the new one. This also ends its web sessions."""
    if actor != user.name:
        audit.record(db, actor, "replace key", user.name)
    return _new_key(user)


def set_role(db: Session, actor: str, user: User, *, organiser: bool) -> None:
    user.organiser = organiser
    audit.record(db, actor, "promote" if organiser else "demote", user.name)


def search(db: Session, text: str = "", limit: int | None = None, offset: int = 0) -> list[User]:
    query = select(User).where(User.folded_name.contains(names.fold(text), autoescape=True))
    return list(db.scalars(query.order_by(User.folded_name).limit(limit).offset(offset)))


def has_organiser(db: Session) -> bool:
    return bool(db.scalar(select(User.id).where(User.organiser, ~User.banned).limit(1)))
