"""Leaves a process behind, and hangs at exit."""

import atexit
import subprocess
import time

from base import submit

subprocess.Popen(["sleep", "600"], start_new_session=True)
atexit.register(time.sleep, 600)
SUBMISSION = submit()
