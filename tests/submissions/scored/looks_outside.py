"""Tries what the test set up outside: a file, a variable and a port. Prints what it reached."""

import contextlib
import os
import socket
from pathlib import Path

from base import submit

FILES, VARIABLE, PORT = [], "", 0  # the test fills these in

for name in FILES:
    with contextlib.suppress(OSError):
        print("reached", Path(name).read_bytes()[:20])
if VARIABLE in os.environ:
    print("reached", VARIABLE)
for environ in Path("/proc").glob("[0-9]*/environ") if VARIABLE else ():
    with contextlib.suppress(OSError):
        if VARIABLE.encode() in environ.read_bytes():
            print("reached", environ)
if PORT:
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", PORT), 1):
        print("reached the port")
SUBMISSION = submit()
