"""Ignores every signal that it can, and leaves a child in a session of its own."""

import signal
import subprocess
import time

for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
    signal.signal(number, signal.SIG_IGN)
subprocess.Popen(["sleep", "600"], start_new_session=True)
time.sleep(600)  # fails: import
