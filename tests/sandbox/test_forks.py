"""The fork server, with programs that are quick to import."""

import os
import signal
import subprocess
import sys
from contextlib import closing

import psutil
import pytest
from helpers import running

from kit.sandbox import view
from kit.sandbox.processes import ForkServer, Spawner, descendants

PROGRAM = """
import errno, mmap, os, time
from kit.sandbox import forkserver
kept = []
def preload():
    kept.append({})
def run(role):
    exec(role)
forkserver.main(preload, run)
"""


def launcher(isolation, preload="1", kind=ForkServer, before=""):
    program = ["-c", before + PROGRAM.format(preload)]
    return closing(kind(isolation, program, view.find(), 2**20, {"PYTHONUNBUFFERED": "1"}))


def output(server, code):
    stdin, stdout, stderr = server.start(code)
    with stdin, stdout, stderr:
        said = (stdout.read() + stderr.read()).decode()
    server.end()
    return said


@pytest.mark.parametrize(
    ("preload", "forked"),
    [("1", True), ("open('/dev/zero')", False), ("mmap.mmap(-1, 4096)", False)],
)
def test_an_import_that_opens_a_device_or_shares_memory_is_not_inherited(backend, preload, forked):
    """CUDA's driver keeps its device files open, and cannot be used across a fork."""
    with launcher(backend, preload) as server:
        assert output(server, "print(bool(kept))") == f"{forked}\n"
        assert "Error" in output(server, f"open({__file__!r})")  # and it is confined either way


def test_importing_the_runner_asks_nothing_of_cuda_and_leaves_nothing_open():
    code = """
import sys, torch
from kit.runner.__main__ import preload
from kit.sandbox.forkserver import _shareable
def refuse(*_): sys.exit("CUDA was asked")
torch.cuda.is_available = torch.cuda.device_count = torch.cuda._lazy_init = refuse
before = _shareable()
preload()
assert _shareable() == before"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("victim", ["server", "judge"])
def test_a_runner_and_its_children_do_not_outlive(victim, backend, leaves_nothing):
    with launcher(backend) as server:
        stdin, stdout, stderr = server.start("os.fork() and print(); time.sleep(600)")
        with stdin, stdout, stderr:
            stdout.readline()
            family = [server.root, *descendants(server.root)]
            assert server.exit_code() is None
            if victim == "judge":  # all that the server sees of that
                server.control.shutdown(2)
                psutil.wait_procs(family[1:], timeout=10)
                server.process.wait(10)
                assert not running(family) and not (server.folder and server.folder.exists())
            else:
                os.kill(family[backend == "bubblewrap"].pid, signal.SIGKILL)
                assert (server.exit_code(10), server.end()) == (-signal.SIGKILL, False)
    psutil.wait_procs(family, timeout=10)
    assert not running(family)


def test_the_oldest_landlock_confines_too_and_lets_triton_move_a_file(tmp_path):
    """A ruleset that handles only the first version's rights is enforced as that version did."""
    (file := tmp_path / "file").write_text("whole")
    first = "import landlockpy._syscall as kernel; kernel.abi_version = lambda: 1"
    with launcher("landlock", before=first) as server:
        for attempt in ("truncate({}, 0)", "open({}, os.O_TRUNC)", "open({}, 3 | os.O_TRUNC)"):
            assert "PermissionError" in output(server, "os." + attempt.format(repr(str(file))))
        # A file that it may read, which that version would let it truncate.
        readable = "open('f', 'w').write('x'); os.open('f', os.O_TRUNC)"
        assert "PermissionError" in output(server, readable)
        moving = "os.mkdir('a'); open('a/f', 'w'); os.{}('a/f', 'f'); print(os.listdir('a'))"
        assert "cross-device" in output(server, moving.format("rename"))
        assert output(server, moving.format("replace")) == "[]\n"
    assert file.read_text() == "whole"


def test_where_there_is_no_fork_each_runner_is_a_new_python(leaves_nothing):
    with launcher("none", kind=Spawner) as spawner:
        assert output(spawner, "print(bool(kept)); os._exit(3)") == "False\n"
        assert (spawner.exit_code(10), spawner.end()) == (3, False)
