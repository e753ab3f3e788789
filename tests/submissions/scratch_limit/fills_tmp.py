"""Writes many files, each under the cap."""

from pathlib import Path

for index in range(200):
    Path(f"/tmp/{index}").write_bytes(bytes(2**20))  # fails: import
