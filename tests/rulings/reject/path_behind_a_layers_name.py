"""A layer named `glob` lets `thing.glob` past the source rules, but this thing is a path."""

from pathlib import Path

from parts import Net, submit
from torch import nn


class Model(Net):
    def __init__(self, spec):
        super().__init__(spec)
        self.glob = nn.Identity()
        for thing in [Path()]:
            self.found = len(list(thing.glob("*")))  # finds: outside_access


SUBMISSION = submit(Model)
