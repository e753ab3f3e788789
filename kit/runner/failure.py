"""Turns an exception in the sandbox into an error code, a message and the submission's lines."""

import errno
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import FrameType

import torch

from benchmark import ContractError, ModelTooLargeError
from kit.protocol import MAX_TEXT, Failed, RunnerCode


class RunError(Exception):
    """An error in the submission that the runner found, with its error code."""

    def __init__(self, code: RunnerCode, message: str, culprit: object = None) -> None:
        super().__init__(message)
        self.code: RunnerCode = code
        blame(self, culprit)


def blame(error: BaseException, function: object) -> None:
    """Names the submission's function to point at if no traceback leads into its file."""
    vars(error).setdefault("culprit", getattr(function, "__code__", None))


def lines_in(path: Path, frames: Iterable[tuple[FrameType, int]]) -> list[int]:
    return [line for frame, line in frames if frame.f_code.co_filename == str(path) and line]


def describe(error: BaseException, path: Path, fault: str = "") -> Failed:
    """Returns the message that reports an exception to the judge.

    `fault` is the device's own error, if any, which may be the real cause of the exception.
    """
    lines = lines_in(path, traceback.walk_tb(error.__traceback__))
    code: RunnerCode = "exception"
    message = f"{type(error).__name__}: {error}"
    match error:
        case RunError():
            code, message = error.code, str(error)
        case ContractError():
            code, message = "contract", str(error)
        case ModelTooLargeError():
            code, message = "too_many_parameters", str(error)
        case SyntaxError() if error.filename == str(path):
            message = f"{type(error).__name__}: {error.msg}"
            lines.append(error.lineno or 1)
        case MemoryError() | torch.OutOfMemoryError():
            code = "memory_limit"
        case OSError(errno=errno.ENOSPC | errno.EFBIG):
            code = "scratch_limit"
        case RuntimeError() if "device-side assert" in f"{error} {fault}":
            message = (
                "a GPU kernel failed an assertion, usually because an index is out of range. The "
                "GPU reports that late, so the cause may be on an earlier line; --device cpu "
                "shows the exact one"
            )
    culprit = vars(error).get("culprit")
    if not lines and culprit and culprit.co_filename == str(path):
        lines = [culprit.co_firstlineno]
    message = message.encode(errors="replace").decode()[:MAX_TEXT]
    return Failed(code=code, message=message, lines=lines[-8:])
