"""Starts runners by forking one Python that has torch imported, which saves seconds on each.

The judge, the runner and their pipes are the real ones, but nothing confines the submission. So
this is for harmless files, in tests whose subject is neither the sandbox nor a runner's start.
That Python is started on first use, and stays until the tests end.
"""

import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from types import SimpleNamespace
from unittest.mock import patch

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(
    ["pytest", "kit.runner.session", "kit.runner.train", "kit.runner.probe.prober"]
)


def forking():
    """Within this, a host with no isolation forks its runners."""
    module = SimpleNamespace(**vars(subprocess) | {"Popen": Fork})
    return patch("kit.judge.launch.subprocess", module)


class Fork:
    """As much of `subprocess.Popen` as the judge uses."""

    def __init__(self, command, *, env, cwd, **_):
        (stdin, orders), (reports, stdout), (printed, stderr) = (
            CONTEXT.Pipe(duplex=False) for _ in range(3)
        )
        arguments = command[command.index("kit.runner") :], env, cwd, [stdin, stdout, stderr]
        self.process = CONTEXT.Process(target=_become_runner, args=arguments)
        self.process.start()
        self.pid, self.kill = self.process.pid, self.process.kill
        self.stdin, self.stdout, self.stderr = (
            os.fdopen(os.dup(end.fileno()), "rb" if end.readable else "wb")
            for end in (orders, reports, printed)
        )

    def poll(self):
        return self.process.exitcode

    def wait(self, timeout=None):
        self.process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired("kit.runner", timeout)
        return self.poll()


def _become_runner(argv, env, cwd, ends):
    os.setsid()
    for number, end in enumerate(ends):
        os.dup2(end.fileno(), number)
        end.close()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv, tempfile.tempdir = argv, None
    sys.stdout.reconfigure(write_through=True)
    runpy.run_module("kit.runner", run_name="__main__")
