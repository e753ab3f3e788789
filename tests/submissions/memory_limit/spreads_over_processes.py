"""Stays under the cap in each process."""

import os
import time

# fails: import
os.fork()
os.fork()
hoard = b"x" * 220 * 2**20
time.sleep(600)
