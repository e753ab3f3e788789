"""The error for a request that the contest refuses, and validation of text that people type."""

from collections.abc import Iterator
from contextlib import contextmanager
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
# These have no width, but are needed to write Persian, Indic scripts and some emoji.
JOINERS = dict.fromkeys(map(ord, "\N{ZERO WIDTH NON-JOINER}\N{ZERO WIDTH JOINER}"))


class Refusal(UsageError):
    """A refused request. The API sends its message as `detail`; pages and `kit admin` show it."""

    def __init__(
        self, kind: Kind, message: str, retry_after: float | None = None, *, field: str = ""
    ) -> None:
        super().__init__(message.encode(errors="replace").decode())  # it may quote invalid Unicode
        self.kind, self.retry_after = kind, retry_after
        self.extra: dict[str, str] = {}  # further fields for the API to send beside `detail`
        self.field = field  # the form field beside which a page shows the message


@contextmanager
def about(field: str) -> Iterator[None]:
    """Attributes any refusal raised inside the context to this form field."""
    try:
        yield
    except UsageError as error:
        refusal = error if isinstance(error, Refusal) else Refusal("invalid", str(error))
        refusal.field = refusal.field or field
        raise refusal from None


def one_line(text: str, what: str, most: int, *, required: bool = True) -> str:
    """Collapses the text's whitespace. Refuses it if it is blank, unprintable or too long."""
    text = " ".join(text.split())
    shown = text.translate(JOINERS)
    if required and not shown.strip():
        raise Refusal("invalid", f"Give {what}.")
    if len(text) > most or not shown.isprintable():
        raise Refusal("invalid", f"Keep {what} to {most} printable characters.")
    return text
