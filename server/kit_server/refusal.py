"""A request that the contest turns down, and the check on text that people type."""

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
# Zero-width, and part of the spelling of Persian, of Indic scripts and of some emoji.
JOINERS = dict.fromkeys(map(ord, "\N{ZERO WIDTH NON-JOINER}\N{ZERO WIDTH JOINER}"))


class Refusal(UsageError):
    """The API sends the message as `detail`, a page shows it, and `kit admin` prints it."""

    def __init__(
        self, kind: Kind, message: str, retry_after: float | None = None, *, field: str = ""
    ) -> None:
        super().__init__(message.encode(errors="replace").decode())  # it may quote anything
        self.kind, self.retry_after = kind, retry_after
        self.extra: dict[str, str] = {}  # for the API to send beside `detail`
        self.field = field  # of a form, for a page to show the message beside


@contextmanager
def about(field: str) -> Iterator[None]:
    """Marks whatever is refused inside it as a mistake in this field of a form."""
    try:
        yield
    except UsageError as error:
        refusal = error if isinstance(error, Refusal) else Refusal("invalid", str(error))
        refusal.field = refusal.field or field
        raise refusal from None


def one_line(text: str, what: str, most: int, *, required: bool = True) -> str:
    text = " ".join(text.split())
    shown = text.translate(JOINERS)
    if required and not shown.strip():
        raise Refusal("invalid", f"Give {what}.")
    if len(text) > most or not shown.isprintable():
        raise Refusal("invalid", f"Keep {what} to {most} printable characters.")
    return text
