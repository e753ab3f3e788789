"""Forks until it is refused."""

import os
import time

# fails: import
for _ in range(300 + 4 * os.cpu_count()):
    if os.fork() == 0:
        break
time.sleep(600)
