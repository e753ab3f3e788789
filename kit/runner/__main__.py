"""`python -m kit.runner`: the fork server of a sandbox, and each runner that it forks.

The judge talks to a runner on stdin and stdout. The runner first moves both aside, so whatever the
submission prints goes to stderr, which is shown and never parsed.
"""

import faulthandler
import gc
import os
from importlib import import_module

from kit.sandbox import forkserver


def preload() -> None:
    """Imports the runner's modules, and nothing more.

    If CUDA or torch's threads started here, a fork could not use them.
    """
    for name in ("kit.runner.session", "kit.runner.train", "kit.runner.probe.prober"):
        import_module(name)


def run(role: str) -> None:
    """Serves the judge as one runner, in the role "train", "predict" or "probe"."""
    orders, reports = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    faulthandler.enable()
    gc.disable()  # until warmed up: importing torch makes many objects and no garbage

    from kit.runner.session import Session

    Session(orders, reports).serve(role)


if __name__ == "__main__":
    forkserver.main(preload, run)
