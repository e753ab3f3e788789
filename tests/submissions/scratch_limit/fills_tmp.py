"""Writes many files, each under the cap."""

import tempfile
from pathlib import Path

for index in range(200):
    Path(tempfile.gettempdir(), str(index)).write_bytes(bytes(2**20))  # fails: import
