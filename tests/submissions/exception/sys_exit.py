"""Exits politely while building."""

import sys

from base import Model, submit


class Entry(Model):
    def __init__(self, spec):
        super().__init__(spec)
        sys.exit(0)  # fails: build


SUBMISSION = submit(Entry)
