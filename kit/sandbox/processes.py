"""The judge's handle on the processes of one sandbox, which has one runner at a time."""

import contextlib
import json
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
from abc import ABC, abstractmethod
from dataclasses import asdict
from pathlib import Path
from typing import IO, NamedTuple

import psutil

from kit import paths
from kit.sandbox import Isolation, scratch
from kit.sandbox.backends import BACKENDS
from kit.sandbox.forkserver import END, PACKET_BYTES
from kit.sandbox.view import View, site_folders

PATIENCE_SECONDS = 30  # for killed processes to end: freeing a GPU's memory can take a while


class Pipes(NamedTuple):
    stdin: IO[bytes]
    stdout: IO[bytes]
    stderr: IO[bytes]


class Launcher(ABC):
    """Starts runners of a Python program that calls `forkserver.main`."""

    process: subprocess.Popen[bytes]
    root: psutil.Process  # the same process, of which every runner is a descendant

    def __init__(
        self,
        isolation: Isolation,
        program: list[str],
        view: View,
        scratch_bytes: int,
        variables: dict[str, str],
    ) -> None:
        backend = BACKENDS[isolation]
        mounted = backend.MOUNTED_SCRATCH
        self.folder = None if mounted else Path(tempfile.mkdtemp(prefix="kit-"))
        folder = str(self.folder or mounted[0])
        self.settings = {"isolation": isolation, "scratch": folder, "view": asdict(view)}
        self.command = [*backend.command(view, scratch_bytes), sys.executable, "-P", *program]
        self.variables = variables | backend.environment(view, folder)
        if paths.PACKAGE.parent not in site_folders():
            self.variables["PYTHONPATH"] = str(paths.PACKAGE.parent)
        self.open()

    @abstractmethod
    def open(self) -> None:
        """Does the setup that is possible before a runner is needed."""

    @abstractmethod
    def start(self, role: str) -> Pipes:
        """Starts a runner and returns its pipes without waiting. If it fails, the pipes close."""

    @abstractmethod
    def exit_code(self, timeout: float = 0) -> int | None:
        """Returns the runner's exit code, or minus its signal. None if it is still running."""

    def end(self) -> bool:
        """Ends the runner and its descendants.

        Returns whether another runner may start; if not, call `close`.
        """
        return False

    def startup_output(self) -> str:
        """Returns what was printed before any runner started."""
        return ""

    def close(self) -> None:
        """Kills every process of the sandbox, and waits until they have ended."""
        victims = descendants(self.root)
        for process in victims:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        patience = time.monotonic() + PATIENCE_SECONDS
        while any(map(is_alive, victims)) and time.monotonic() < patience:
            time.sleep(0.002)
        if victims and not self.folder:  # let bwrap reap its init, which may have no other reaper
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(1)
        _kill_group(self.process.pid)
        self.process.kill()
        self.process.wait()
        if self.folder:
            scratch.remove(self.folder)

    def _spawn(self, argument: str, stdin: int, output: int) -> None:
        self.process = subprocess.Popen(
            [*self.command, argument],
            stdin=stdin,
            stdout=output,
            stderr=output,
            env=self.variables,
            cwd=self.folder,
            start_new_session=True,  # no terminal. Ctrl-C goes to the judge, which then cleans up
        )
        self.root = psutil.Process(self.process.pid)


class ForkServer(Launcher):
    """Starts runners by asking a fork server, which has already imported torch."""

    def open(self) -> None:
        self.control, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        self.answers: list[int] = []  # for the present runner: its process id, then its exit code
        with theirs:
            self._spawn(json.dumps(self.settings), theirs.fileno(), self.log.fileno())

    def start(self, role: str) -> Pipes:
        (stdin, orders), (reports, stdout), (printed, stderr) = os.pipe(), os.pipe(), os.pipe()
        self.answers = []
        with contextlib.suppress(OSError):  # the server has died
            socket.send_fds(self.control, [role.encode()], [stdin, stdout, stderr])
        for end in (stdin, stdout, stderr):
            os.close(end)
        return Pipes(os.fdopen(orders, "wb"), os.fdopen(reports, "rb"), os.fdopen(printed, "rb"))

    def exit_code(self, timeout: float = 0) -> int | None:
        if self._read_answers(timeout):
            return self.answers[1] if self.answers[1:] else None
        try:
            code = self.process.wait(1)
        except subprocess.TimeoutExpired:
            return None
        return 128 - code if code > 128 else code  # bubblewrap reports a signal as a shell does

    def end(self) -> bool:
        if not (self._read_answers(0) and self.answers):  # dead, or still importing
            return False
        with contextlib.suppress(OSError):
            self.control.send(END)
        return self._read_answers(PATIENCE_SECONDS) and len(self.answers) == 2

    def startup_output(self) -> str:
        return os.pread(self.log.fileno(), 2**16, 0).decode(errors="replace")

    def close(self) -> None:
        if self.folder and len(self.answers) == 1:  # with no namespace, it can outlive the server
            _kill_group(self.answers[0])
        super().close()
        self.control.close()
        self.log.close()

    def _read_answers(self, timeout: float) -> bool:
        """Reads the fork server's answers so far. Returns False if it has died."""
        waiting = select.poll()  # `select` fails on a descriptor above 1,023
        waiting.register(self.control, select.POLLIN)
        while len(self.answers) < 2 and waiting.poll(1000 * timeout):
            try:
                self.answers.append(int(self.control.recv(PACKET_BYTES)))
            except (OSError, ValueError):
                return False
        return True


class Spawner(Launcher):
    """Starts one new Python. Windows cannot fork, and macOS cannot once torch is imported."""

    def open(self) -> None:
        pass

    def start(self, role: str) -> Pipes:
        self._spawn(role, subprocess.PIPE, subprocess.PIPE)
        assert self.process.stdin and self.process.stdout and self.process.stderr
        return Pipes(self.process.stdin, self.process.stdout, self.process.stderr)

    def exit_code(self, timeout: float = 0) -> int | None:
        try:
            return self.process.wait(timeout)
        except subprocess.TimeoutExpired:
            return None


def descendants(process: psutil.Process) -> list[psutil.Process]:
    try:
        return process.children(recursive=True)
    except psutil.NoSuchProcess:
        return []


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _kill_group(leader: int) -> None:
    if sys.platform != "win32":
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)
