"""Validates and resolves what a user typed: a file, a budget or a device. It is quick to import."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, cast

from kit import paths
from kit.errors import UsageError

if TYPE_CHECKING:
    from kit.judge.gpu import Gpu
    from kit.judge.launch import Host
    from kit.lab.consent import Ask
    from kit.protocol import DeviceType
    from kit.sandbox import Isolation

TEXT = "(source text)"
RANGES = {
    "validate": (0, 100),
    "trials": (1, 10_000),
    "steps": (1, 10**15),
    "seed": (0, 2**32 - 1),
    "seeds": (1, 1000),
    "threads": (1, 256),
}


def require_budget(seconds: float | None, steps: int | None = None) -> None:
    if seconds is None:
        return
    from kit.data.tiers import MAX_SECONDS

    if steps is not None:
        raise UsageError("give --seconds or --steps, not both: --steps runs with no clock")
    if not 0 < seconds <= MAX_SECONDS:
        raise UsageError(f"--seconds must be above 0 and at most {MAX_SECONDS:,}")


def require_whole(**given: int | None) -> None:
    for name, value in given.items():
        low, high = RANGES[name]
        if value is not None and not (type(value) is int and low <= value <= high):
            raise UsageError(f"{name} must be an int from {low} to {high:,}, not {value!r}")


def find_baseline(name: str) -> Path | None:
    return paths.baselines().get(name.lower().replace("-", "_"))


def baseline_names() -> str:
    return ", ".join(paths.baselines())


def read_source(file: str) -> tuple[str, bytes]:
    """Returns a file's display name and its source, joined with the modules that it imports.

    `file` is a path, a baseline's name, or source text of several lines. If a file is too long,
    only enough of it is read to detect that.
    """
    from kit.checks.source import MAX_SOURCE_BYTES
    from kit.lab.joining import joined

    if file != recorded_name(file):
        return TEXT, joined(file.encode(errors="surrogatepass"), Path(TEXT))
    path = _find(file)
    with path.open("rb") as opened:
        source = opened.read(MAX_SOURCE_BYTES + 1)
    return file if Path(file) == path else str(path), joined(source, path)


def recorded_name(file: str | Path) -> str:
    """Returns the name under which the ledger records a file or source text."""
    is_text = isinstance(file, str) and "\n" in file and not os.path.isfile(file)  # noqa: PTH113
    return TEXT if is_text else str(file)


def require_safe_to_write(path: Path) -> None:
    """Raises UsageError unless it is safe to write to the path.

    The kit overwrites a file only if its contents are already saved in the ledger.
    """
    import hashlib

    from kit.lab import ledger

    if not path.parent.is_dir():
        raise UsageError(f"there is no folder {path.parent}")
    if path.is_file():
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        if ledger.listing(sha256=digest, limit=1):
            return
    if path.exists():
        raise UsageError(f"{path} exists, and no run has recorded it; choose another --output")


def this_host(
    device: str, source: bytes, no_sandbox: bool, *, ask: "Ask | None" = None, warm: bool = False
) -> "tuple[DeviceType | None, Host]":
    """Chooses the device and the sandbox with which to run `source` on this machine.

    Raises UsageError if it would run unconfined without the user's consent. With `warm`, a sandbox
    starts importing torch at once, even before its back end has passed its self-test.
    """
    from kit.judge import launch
    from kit.lab.consent import isolation_for

    device_type, gpu = choose_device(device.lower())

    def start(isolation: "Isolation") -> None:
        if warm:
            launch.close_idle()  # close the sandbox of a back end that failed its test
            launch.warm_up(launch.Host(isolation=isolation, gpu=gpu))

    isolation = isolation_for(source, no_sandbox, ask, start)
    if isolation == "none":
        start(isolation)
    return device_type, launch.Host(isolation=isolation, gpu=gpu)


def _find(file: str) -> Path:
    if Path(file).is_file():
        return Path(file)
    if baseline := find_baseline(file):
        return baseline
    raise UsageError(
        f"no file or baseline is called {file}. "
        f"`kit new` writes a model.py; the baselines: {baseline_names()}"
    )


def choose_device(device: str) -> "tuple[DeviceType | None, Gpu | None]":
    from kit.judge.gpu import visible_gpus

    if device in ("cpu", "mps"):
        return cast("DeviceType", device), None
    if not re.fullmatch("auto|cuda(:[0-9]{1,3})?", device):
        raise UsageError(f"--device must be auto, cpu, cuda, cuda:N or mps, not {device}")
    gpus, index = visible_gpus(), int(device.partition(":")[2] or 0)
    if device == "auto":
        return None, next(iter(gpus), None)
    if index >= len(gpus):
        raise UsageError(f"there is no {device}: {len(gpus)} NVIDIA GPUs are visible")
    return "cuda", gpus[index]
