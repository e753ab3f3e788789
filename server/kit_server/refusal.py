"""A request that the contest turns down, and the check on text that people type."""

from typing import Literal

from kit.errors import UsageError

Kind = Literal[
    "invalid",
    "unauthenticated",
    "forbidden",
    "not_found",
    "conflict",
    "closed",
    "too_large",
    "rate_limited",
]
# Zero-width, and part of the spelling of Persian, of Indic scripts and of some emoji.
JOINERS = dict.fromkeys(map(ord, "\N{ZERO WIDTH NON-JOINER}\N{ZERO WIDTH JOINER}"))


class Refusal(UsageError):
    """The API sends the message as `detail`, a page shows it, and `kit admin` prints it."""

    def __init__(self, kind: Kind, message: str, retry_after: float | None = None) -> None:
        super().__init__(message.encode(errors="replace").decode())  # it may quote anything
        self.kind, self.retry_after = kind, retry_after
        self.extra: dict[str, str] = {}  # for the API to send beside `detail`


def one_line(text: str, what: str, most: int, *, required: bool = True) -> str:
    text = " ".join(text.split())
    shown = text.translate(JOINERS)
    if required and not shown.strip():
        raise Refusal("invalid", f"Give {what}.")
    if len(text) > most or not shown.isprintable():
        raise Refusal("invalid", f"Keep {what} to {most} printable characters.")
    return text
