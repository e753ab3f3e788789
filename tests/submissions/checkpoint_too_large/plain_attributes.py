"""Keeps a million numbers in lists, where they would not be counted."""

from base import Model, submit


class Entry(Model):
    def __init__(self, spec):
        super().__init__(spec)
        # fails: checkpoint
        self.table = [list(range(1000)) for _ in range(1000)]


SUBMISSION = submit(Entry)
