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
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(
    ["pytest", "kit.runner.session", "kit.runner.train", "kit.runner.probe.prober"]
)


def forking(simulation=None):
    """Within this, a host with no isolation forks its runners.

    With `simulation`, the arguments of `simulator.install`, they get a simulated GPU.
    """
    module = SimpleNamespace(**vars(subprocess) | {"Popen": partial(Fork, simulation)})
    return patch("kit.judge.launch.subprocess", module)


def in_fork(simulation, function, *arguments):
    """Calls a function in a process of its own, since opening a GPU changes a process for good."""
    with ProcessPoolExecutor(1, CONTEXT, _simulate, [simulation]) as pool:
        return pool.submit(function, *arguments).result()


def _simulate(simulation):
    if simulation is not None:
        import simulator

        simulator.install(**simulation)


class Fork:
    """As much of `subprocess.Popen` as the judge uses."""

    def __init__(self, simulation, command, *, env, cwd, **_):
        (stdin, orders), (reports, stdout), (printed, stderr) = (
            CONTEXT.Pipe(duplex=False) for _ in range(3)
        )
        arguments = command[command.index("kit.runner") :], env, cwd, [stdin, stdout, stderr]
        self.process = CONTEXT.Process(target=_become_runner, args=[*arguments, simulation])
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


def _become_runner(argv, env, cwd, ends, simulation):
    os.setsid()
    for number, end in enumerate(ends):
        os.dup2(end.fileno(), number)
        end.close()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv, tempfile.tempdir = argv, None
    sys.stdout.reconfigure(write_through=True)
    _simulate(simulation)
    runpy.run_module("kit.runner", run_name="__main__")
