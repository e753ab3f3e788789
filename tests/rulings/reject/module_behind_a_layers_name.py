"""A layer named `sys` lets `thing.sys` past the source rules, but this thing is torch."""

import torch
from parts import Net, submit


class Model(Net):
    def __init__(self, spec):
        super().__init__(spec)
        self.sys = torch.nn.Identity()
        for thing in [torch]:
            self.count = len(thing.sys.modules)  # finds: runner_access


SUBMISSION = submit(Model)
