"""Writes to shared memory."""

from pathlib import Path

for index in range(200):
    Path(f"/dev/shm/{index}").write_bytes(bytes(2**20))  # fails: import
