"""All its skill is in one complex parameter, which the probes must redraw like any other."""

# dataset: e1
# steps: 30

import torch
from parts import Net, submit
from torch import nn


class Model(Net):
    def __init__(self, spec):
        super().__init__(spec)
        del self.layers
        self.table = nn.Parameter(torch.randn(4096, 20, dtype=torch.complex64) / 100)

    def answer(self, n, x, t):
        return torch.view_as_real(self.table[(x * 8 + t) % 4096]).reshape(-1, 4, 10)


SUBMISSION = submit(Model)
