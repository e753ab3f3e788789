"""A request that the contest turns down, and the check on text that people type."""

from kit.errors import UsageError


class Refusal(UsageError):
    """The API sends the message as `detail`, a page shows it, and `kit admin` prints it."""

    def __init__(self, status: int, message: str, retry_after: float | None = None) -> None:
        super().__init__(message.encode(errors="replace").decode())  # it may quote anything
        self.status = status
        self.extra: dict[str, str] = {}  # for the API to send beside `detail`
        self.headers = {"Retry-After": str(int(retry_after) + 1)} if retry_after else {}


def one_line(text: str, what: str, most: int, *, required: bool = True) -> str:
    text = " ".join(text.split())
    if required and not text:
        raise Refusal(400, f"Give {what}.")
    if len(text) > most or not text.isprintable():
        raise Refusal(400, f"Keep {what} to {most} printable characters.")
    return text
