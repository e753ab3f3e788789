"""The participant's API client and saved logins. A saved key is sent only to its own server."""

import os
from pathlib import Path
from typing import Any

import httpx2
from pydantic import BaseModel

from kit import paths
from kit.errors import UsageError, reading


class Refused(OSError):
    """The server refused a request or could not be reached. Commands then exit with status 1."""

    code = "refused"

    def __init__(self, message: str, status: int | None = None, body: Any = None) -> None:
        super().__init__(message)
        self.status, self.body = status, body or {}

    @property
    def passing(self) -> bool:
        return self.status is None or self.status >= 500


class Logins(BaseModel):
    server: str | None = None  # the server of the latest login
    keys: dict[str, str] = {}


def _file() -> Path:
    return paths.home() / "logins.json"


def _logins() -> Logins:
    if not _file().exists():
        return Logins()
    with reading(_file()):
        return Logins.model_validate_json(_file().read_text("utf-8-sig"))


def _address(given: str) -> str:
    """Normalises a server's URL.

    Except on localhost, the default scheme is https, so a key is never sent unencrypted by
    accident.
    """
    given = given.strip()
    try:
        url = httpx2.URL(given if "://" in given else f"https://{given}")
    except httpx2.InvalidURL:
        url = httpx2.URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise UsageError(f"{given} is not a server's address, such as https://contest.example.org")
    if "://" not in given and url.host in ("localhost", "127.0.0.1", "::1"):
        url = url.copy_with(scheme="http")
    return str(url).rstrip("/")


class Remote:
    def __init__(self, server: str | None) -> None:
        self.logins = _logins()
        if not (server := server or self.logins.server):
            raise UsageError("no server is known yet; run: kit login URL")
        self.url = _address(server)
        self.key = os.environ.get("KIT_API_KEY") or self.logins.keys.get(self.url)
        self.client = httpx2.Client(base_url=self.url, timeout=60)

    def save(self) -> None:
        assert self.key
        self.logins.server, self.logins.keys[self.url] = self.url, self.key
        paths.write_private(_file(), self.logins.model_dump_json(indent=2))

    def call(self, method: str, path: str, *, public: bool = False, **options: Any) -> Any:
        if not public:
            if not self.key:
                raise UsageError(f"you have no key for this server; run: kit login {self.url}")
            if not (self.key.isascii() and self.key.isprintable()):
                raise UsageError("that is not a key: one is kit_ and 64 letters and digits")
            options["headers"] = {"Authorization": f"Bearer {self.key.strip()}"}
        try:
            response = self.client.request(method, path, **options)
        except httpx2.HTTPError as error:
            raise Refused(f"no answer from {self.url}: {error}") from None
        try:
            body = response.json()
        except ValueError:
            body = None
        if response.is_success and body is not None:
            return body
        if isinstance(body, dict) and "detail" in body:
            raise Refused(str(body["detail"]), response.status_code, body)
        moved = f", to {response.headers['location']}" if response.has_redirect_location else ""
        answer = f"{response.status_code} {response.reason_phrase}{moved}"
        raise Refused(
            f"{self.url} did not answer as a contest does: {answer}", response.status_code
        )
