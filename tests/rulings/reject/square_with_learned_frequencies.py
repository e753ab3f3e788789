"""x times a weight, times x."""

import torch
from parts import Net, submit
from torch import nn


class Model(Net):
    def __init__(self, spec):
        super().__init__(spec)
        self.frequencies = nn.Parameter(torch.rand(32) / 100)

    def answer(self, n, x, t):
        return self.learn((x[:, None] * self.frequencies * x[:, None]).sin())  # finds: squaring


SUBMISSION = submit(Model)
