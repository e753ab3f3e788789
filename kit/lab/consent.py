"""Chooses the sandbox for a user's file. A file runs without one only if the user has agreed."""

import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path

from kit import paths
from kit.errors import UsageError
from kit.sandbox import Isolation, selftest

Ask = Callable[[str], bool]  # puts a question to the user
_RISK = "it could read and change all that you can, such as your keys"


def answer_file() -> Path:
    return paths.home() / "unconfined-allowed"


def isolation_for(
    source: bytes, no_sandbox: bool, ask: Ask | None, on_trial: Callable[[Isolation], object]
) -> Isolation:
    """Chooses the sandbox back end. Raises UsageError if there is none, and no consent."""
    if not no_sandbox:
        try:
            return selftest.choose(on_trial)
        except selftest.NoSandboxError as error:
            _require_consent(source, str(error), ask)
    _warn_once()
    return "none"


def _require_consent(source: bytes, obstacles: str, ask: Ask | None) -> None:
    if answer_file().exists() or any(source == b.read_bytes() for b in paths.baselines().values()):
        return
    question = (
        f"No sandbox can run here.\n{obstacles}\nIf a file runs without one, {_RISK}.\n"
        f"Run files unconfined, now and in future? To take that back, delete {answer_file()}"
    )
    if not (ask and ask(question)):
        raise UsageError(
            f"no sandbox can run here, and if the file runs without one, {_RISK}. If you trust it, "
            "pass --no-sandbox (from Python, no_sandbox=True). `kit doctor` says what is missing"
        )
    note = "While this file exists, the kit runs files unconfined wherever no sandbox can run.\n"
    paths.write_private(answer_file(), note)


@cache
def _warn_once() -> None:
    logging.getLogger("kit").warning("No sandbox: the file runs with your own rights.")
