"""`python -m kit.runner train|predict|probe`: the first process in a sandbox.

The judge talks on stdin and stdout. Both are moved aside before anything else is imported, so
whatever the submission prints goes to stderr, which is shown and never parsed.
"""

import faulthandler
import gc
import os
import sys


def main() -> None:
    orders, reports = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    faulthandler.enable()
    gc.disable()  # until warmed up: importing torch makes many objects and no garbage

    from kit.runner.session import Session

    Session(orders, reports).serve(sys.argv[1])


if __name__ == "__main__":
    main()
