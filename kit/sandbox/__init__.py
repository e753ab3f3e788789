"""Confines a Python program. It knows nothing of grading, and is quick to import.

The process model:

    judge -> [bwrap ->] fork server -> runner -> whatever the runner starts

Importing torch takes seconds, so the fork server does that once, and then forks one runner at a
time. It never reads a runner's pipes and never runs submitted code. When a runner ends, the server
kills all that the runner started and empties the scratch folders, so the next one finds nothing.

    backends     the interface, which `bubblewrap`, `landlock` and `unconfined` implement
    view         the files and devices that a sandbox is given, with `libraries`
    syscalls     the system-call filter
    forkserver   the fork server itself
    processes    the judge's handle on a fork server
    selftest     tries a back end on the running kernel
"""

from typing import Literal

Isolation = Literal["bubblewrap", "landlock", "none"]
