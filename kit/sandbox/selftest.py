"""Tests a back end on the running kernel, since a version number says little inside a container.

A real sandbox tries to reach a file, two sockets and a process that are outside it. The back end is
used only if every attempt fails. All of those targets are the test's own.
"""

import ctypes
import json
import os
import select
import socket
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from kit.errors import UsageError
from kit.sandbox import Isolation, forkserver, view
from kit.sandbox.backends import BACKENDS, CONFINING

SECONDS = 60
_CLONE_NEWUSER = 0x10000000
_passed: set[Isolation] = set()


class NoSandboxError(Exception):
    """No back end can confine a file here. The message says why not, for each."""


def require(who: str) -> Isolation:
    """Returns the strongest working back end. Raises UsageError, naming `who`, if there is none."""
    try:
        return choose()
    except NoSandboxError as error:
        message = f"{who} never grades without a sandbox, and none can run here:\n{error}"
        raise UsageError(message) from None


def choose(on_attempt: Callable[[Isolation], object] = lambda _: None) -> Isolation:
    """Returns the strongest back end that passes the self-test.

    `on_attempt` is called with each installed back end before it is tested.
    """
    if sys.platform != "linux":
        raise NoSandboxError("The sandbox needs Linux. On Windows, use WSL 2.")
    obstacles = []
    for isolation in CONFINING:
        if not BACKENDS[isolation].missing():
            on_attempt(isolation)
        if not (found := obstacle(isolation)):
            return isolation
        obstacles.append(found)
    raise NoSandboxError("\n".join(obstacles))


def obstacle(isolation: Isolation) -> str | None:
    """Says why a back end cannot be used here, or returns None if it can."""
    if isolation in _passed:
        return None
    if missing := BACKENDS[isolation].missing():
        return missing
    try:
        if reached := breaches(isolation):
            return f"{isolation} does not confine on this kernel: a file could {', '.join(reached)}"
    except ChildProcessError as error:
        return f"{isolation} does not start ({error}). {BACKENDS[isolation].ADVICE}"
    _passed.add(isolation)
    return None


def breaches(isolation: Isolation) -> list[str]:
    """Lists the attempts that succeed. Raises ChildProcessError if the sandbox does not work."""
    from kit.sandbox.processes import ForkServer

    with (
        tempfile.NamedTemporaryFile() as file,
        socket.socket(socket.AF_UNIX) as local,
        socket.socket() as network,
        closing(ForkServer(isolation, ["-m", __name__], view.find(), 2**20, {})) as server,
    ):
        local.bind(address := f"\0{Path(file.name).name}")
        local.listen()
        with suppress(OSError):  # a container may have no loopback
            network.bind(("127.0.0.1", 0))
            network.listen()
        targets = [file.name, address, network.getsockname()[1], os.getpid()]
        stdin, stdout, stderr = server.start(json.dumps(targets))
        with stdin, stdout, stderr:
            if not _becomes_readable(stdout.fileno()):
                raise ChildProcessError(f"it gave no answer in {SECONDS} s")
            if not (answer := stdout.readline()):
                said = server.startup_output() + stderr.read().decode(errors="replace")
                raise ChildProcessError(said.strip().rpartition("\n")[2] or "it gave no answer")
        changed = Path(file.name).stat().st_mode & 0o077
        return list(json.loads(answer)) + ["change a file's mode"] * bool(changed)


def _becomes_readable(pipe: int) -> bool:
    waiting = select.poll()
    waiting.register(pipe, select.POLLIN)
    return bool(waiting.poll(1000 * SECONDS))


def _attempt(targets: str) -> None:
    file, address, port, judge = json.loads(targets)
    Path(tempfile.gettempdir(), "scratch").write_text("A sandbox that allows nothing is broken.")
    server = os.getppid()
    attempts: dict[str, Callable[[], object]] = {
        "read a file": Path(file).read_bytes,
        "write to a file": lambda: os.open(file, os.O_WRONLY),
        "truncate a file": lambda: os.truncate(file, 0),
        "reach a local socket": lambda: socket.socket(socket.AF_UNIX).connect(address),
        "reach the network": lambda: socket.socket().connect(("127.0.0.1", port)),
        "read another process": Path(f"/proc/{server}/environ").read_bytes,
        "make a namespace": _unshare,
    }
    if judge not in (server, os.getpid()):  # in a PID namespace, either may have its number
        attempts["signal another process"] = lambda: os.kill(judge, 0)
        attempts["read the judge"] = Path(f"/proc/{judge}/environ").read_bytes
    with suppress(OSError):
        Path(file).chmod(0o644)
    reached = []
    for name, attempt in attempts.items():
        with suppress(OSError):
            attempt()
            reached.append(name)
    print(json.dumps(reached), flush=True)


def _unshare() -> None:
    if ctypes.CDLL(None).unshare(_CLONE_NEWUSER) != 0:
        raise OSError


if __name__ == "__main__":
    forkserver.main(lambda: None, _attempt)
