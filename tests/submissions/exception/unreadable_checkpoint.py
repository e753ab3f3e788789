"""Writes a checkpoint that evaluation cannot read, which is no fault of the machine."""

from base import submit

from kit.runner.snapshot import Snapshot

# fails: evaluate
Snapshot.FORMAT = "unknown"
SUBMISSION = submit()
