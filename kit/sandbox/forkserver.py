"""The fork server: it imports a program once, and then forks one runner of it at a time.

Its stdin is a socket, which carries one word in each packet:

    judge                                  fork server
    the runner's role + three pipes     ->
                                        <- the runner's process id
    END, unless the runner exits first  ->
                                        <- its exit code, once nothing of it is left

If the socket closes, as it does when the judge is killed, the server cleans up and exits. If it
cannot clean up, it exits without an answer, so no other runner ever starts there.
"""

import contextlib
import ctypes
import gc
import json
import os
import select
import signal
import socket
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from kit.sandbox import scratch
from kit.sandbox.backends import BACKENDS
from kit.sandbox.view import KIT, View

END = b"end"
PACKET_BYTES = 4096
LOOK_SECONDS = 0.05  # how often to check whether the runner has exited
# From the kernel's headers.
_PR_SET_PDEATHSIG, _PR_SET_DUMPABLE, _PR_SET_CHILD_SUBREAPER, _WALL = 1, 4, 36, 0x40000000

Run = Callable[[str], object]


def main(preload: Callable[[], object], run: Run) -> None:
    """Runs the fork server, or a single runner.

    The last command-line argument is either the server's settings, as JSON, or the runner's role.
    """
    if not sys.argv[-1].startswith("{"):
        run(sys.argv[-1])
        return
    settings = json.loads(sys.argv[-1])
    backend, folder = BACKENDS[settings["isolation"]], settings["scratch"]
    confine = backend.confinement(View(**settings["view"]), folder)
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)  # so that it can wait for a runner's orphans
    _prctl(_PR_SET_DUMPABLE, 0)  # so that a runner, which has the same user, cannot read it
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # an init gets only signals that it handles
    gc.disable()  # importing makes many objects and no garbage
    shared = _shareable()
    preload()
    gc.freeze()  # or a collection in a fork would copy every page
    if _shareable() - shared:
        run = _start_afresh
    try:
        _serve(confine, run, list(map(Path, backend.MOUNTED_SCRATCH or [folder])))
    except ConnectionError:  # the judge has gone
        pass
    finally:
        if not backend.MOUNTED_SCRATCH:
            scratch.remove(Path(folder))
    os._exit(0)


def _shareable() -> set[str]:
    """Lists the open files and shared memory through which forks could reach each other.

    It also shows whether an import has initialised CUDA, which a fork could then not use: the
    driver keeps its device files open.
    """
    files = {entry.name for entry in list(os.scandir("/proc/self/fd")) if Path(entry).exists()}
    mappings = Path("/proc/self/maps").read_text().splitlines()
    return files | {line for line in mappings if line.split()[1] in ("rw-s", "rwxs")}


def _start_afresh(role: str) -> NoReturn:
    """Replaces a fork, which is already confined, with a new Python."""
    os.environ["PYTHONPATH"] = links = tempfile.mkdtemp()  # Landlock lets it list no checkout
    for path in KIT:
        Path(links, path.name).symlink_to(path)
    os.execv(sys.executable, [*sys.orig_argv[:-1], role])


def _serve(confine: Callable[[], object], run: Run, folders: list[Path]) -> None:
    control = socket.socket(fileno=0)
    for folder in folders:
        scratch.empty(folder)
    while True:
        role, pipes, _, _ = socket.recv_fds(control, PACKET_BYTES, 3)
        if not role:
            return
        if role == END:  # it crossed with the last runner's exit
            continue
        if (pid := os.fork()) == 0:
            control.detach()
            _become_runner(pipes, confine, run, role.decode())
        for pipe in pipes:
            os.close(pipe)
        try:
            control.send(b"%d" % pid)
            _watch(pid, control)
        finally:
            code = _end(pid)
        for folder in folders:
            scratch.empty(folder)
        control.send(b"%d" % code)


def _become_runner(
    pipes: list[int], confine: Callable[[], object], run: Run, role: str
) -> NoReturn:
    try:
        for number, pipe in enumerate(pipes):  # this also closes the server's socket
            os.dup2(pipe, number)
            os.close(pipe)
        os.setsid()
        _prctl(_PR_SET_DUMPABLE, 1)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        confine()
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        run(role)
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _watch(pid: int, control: socket.socket) -> None:
    """Waits until the runner exits or the judge sends a packet, and reaps orphans meanwhile."""
    while not select.select([control], [], [], LOOK_SECONDS)[0]:
        while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT | _WALL):
            if ended.si_pid == pid:
                return
            os.waitpid(ended.si_pid, _WALL)
            if select.select([control], [], [], 0)[0]:
                return


def _end(pid: int) -> int:
    """Kills a runner and all that it started, and waits for them. Returns its exit code."""
    for kill in (os.kill, os.killpg):
        with contextlib.suppress(ProcessLookupError):
            kill(pid, signal.SIGKILL)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    with contextlib.suppress(ChildProcessError):  # there is none left
        while True:
            if not os.waitpid(-1, os.WNOHANG | _WALL)[0]:
                _kill_children()
                time.sleep(0.002)
    return code


def _kill_children() -> None:
    """Kills every descendant, since an unconfined one can leave the runner's process group."""
    import psutil

    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            child.kill()


def _prctl(option: int, value: int) -> None:
    arguments = map(ctypes.c_ulong, (value, 0, 0, 0))
    if ctypes.CDLL(None, use_errno=True).prctl(option, *arguments) != 0:
        raise OSError(ctypes.get_errno(), f"prctl {option} failed")
