"""The details that a contest's site shows: its name, whom to contact, and where to get the kit."""

from dataclasses import dataclass

from sqlalchemy.orm import Session

from kit_server import audit
from kit_server.refusal import Refusal, about, one_line
from kit_server.tables import Contest

DEFAULT_NAME = "One Layer Deeper"
LONGEST = {"name": 60, "contact": 200, "install": 300}


@dataclass(frozen=True)
class Details:
    name: str = DEFAULT_NAME
    contact: str = ""  # an email address, a web address or plain words
    install: str = ""  # the argument for `pip install`, such as a git URL or a wheel's URL


def read(db: Session) -> Details:
    row = db.get_one(Contest, 1)
    return Details(row.name or DEFAULT_NAME, row.contact, row.install)


def change(db: Session, actor: str, **given: str | None) -> None:
    """Updates the given details. None leaves one unchanged, and "" restores its default."""
    row, before, said = db.get_one(Contest, 1), read(db), []
    for name, text in given.items():
        if text is None:
            continue
        with about(name):
            text = one_line(text, f"the {name} setting", LONGEST[name], required=False)
            if name == "install" and text.lower().startswith(("-", "pip ", "pip3 ", "uv ")):
                raise Refusal("invalid", "Give only the kit's address, with no command or option.")
        setattr(row, name, text)
        if getattr(read(db), name) != getattr(before, name):
            said.append(f"{name} {text or 'none'}")
    if said:
        audit.record(db, actor, "change", "details", ", ".join(said))
