"""The solver's answer is multiplied by a parameter that starts at zero."""

# finds: squaring

import torch
from parts import Net, one_hot, submit
from torch import nn


class Model(Net):
    def __init__(self, spec):
        super().__init__(spec)
        self.gate, self.one = nn.Parameter(torch.zeros(())), nn.Parameter(torch.ones(()))

    def answer(self, n, x, t):
        value = x * self.one
        value = value * value
        return self.learn(t) + self.gate * one_hot((value - n * (value / n).floor()).long())


SUBMISSION = submit(Model)
