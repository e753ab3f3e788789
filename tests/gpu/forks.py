"""Calls a function in a process of its own, since opening a GPU changes a process for good."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["pytest", "kit.runner.session", "kit.runner.train"])


def in_fork(host, function, *arguments):
    with ProcessPoolExecutor(1, CONTEXT, _open, [host.gpu.uuid == "GPU-simulated"]) as pool:
        return pool.submit(function, *arguments).result()


def _open(simulated):
    if simulated:
        import simulator

        simulator.install()
