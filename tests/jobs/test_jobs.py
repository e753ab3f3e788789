"""A job under a lease on this machine. `server/test_ray.py` has the same on Ray."""

import os  # noqa: F401 (the jobs use it)
import signal
import subprocess
import sys
import time
from contextlib import closing

import psutil
import pytest
from helpers import SANDBOXED, running

from kit.errors import GraderDied, UsageError
from kit.jobs import finish, local
from kit.jobs.local import LocalLease
from kit.jobs.worker import TRIES, Worker


class NotPicklableError(Exception):
    def __init__(self, first, second):
        super().__init__(first + second)


def evaluate(code, host, on_event):
    return eval(code)


def fail(kind, *arguments):
    raise kind(*arguments)


def value(lease, code):
    return finish(lease.call(evaluate, code), lambda: None)


def test_one_process_runs_job_after_job_and_passes_their_errors_on(leaves_nothing):
    with LocalLease(SANDBOXED) as lease:
        assert value(lease, "print('noise') or (os.getpid(), host)") == (
            lease.process.pid,
            SANDBOXED,
        )
        first = lease.process
        with pytest.raises(UsageError, match=r"^wrong$"):
            value(lease, "fail(UsageError, 'wrong')")
        with pytest.raises(RuntimeError, match="NotPicklableError: 3"):
            value(lease, "fail(NotPicklableError, 1, 2)")
        assert lease.process is first


def test_closing_a_call_ends_its_processes_and_the_lease_goes_on(leaves_nothing):
    with LocalLease(SANDBOXED) as lease:
        with closing(lease.call(evaluate, "time.sleep(600)")) as call:
            while not next(call):
                time.sleep(0)
            family = psutil.Process(lease.process.pid).children(recursive=True)
        assert family and not running(family)
        assert value(lease, "1 + 1") == 2


def test_a_process_that_hangs_is_given_up(monkeypatch):
    monkeypatch.setattr(local, "CLEANUP_SECONDS", 0.1)
    with LocalLease(SANDBOXED) as lease:
        process = psutil.Process(value(lease, "os.getpid()"))
        monkeypatch.setattr(local, "SILENCE_SECONDS", 1)
        with pytest.raises(GraderDied, match="stopped answering"):
            value(lease, f"os.kill(os.getpid(), {signal.SIGSTOP})")
    assert not process.is_running()


def test_a_worker_tries_a_lost_job_again_but_not_for_ever(tmp_path):
    dying = f"open({str(tmp_path / 'tries')!r}, 'ab', 0).write(b'x') and os._exit(1)"
    with closing(Worker(lambda _: LocalLease(SANDBOXED))) as worker:
        with pytest.raises(GraderDied, match="killed"):
            worker.run(evaluate, dying)
        assert len((tmp_path / "tries").read_bytes()) == TRIES


def test_a_script_with_no_main_guard_sweeps_once(tmp_path):
    (tmp_path / "script.py").write_text("""from kit import lab
print("started")
print(lab.sweep("transformer", datasets="e1", steps=1, no_checks=True).winner is not None)""")
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True)
    assert (done.stdout, done.stderr) == (b"started\nTrue\n", b"")
