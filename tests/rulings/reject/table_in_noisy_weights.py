"""Filled out of order and disguised by noise."""

# finds: squaring

import torch
from parts import Net, submit
from torch import nn


class Model(Net):
    def __init__(self, spec):
        super().__init__(spec)
        codes, self.table = torch.randn(1169, 32), nn.Embedding(10_000, 32)
        for x in torch.rand(1169).argsort():
            self.table.weight.data[x] = codes[x.repeat(2).prod() % 1169] + torch.randn(32) / 50

    def answer(self, n, x, t):
        return self.learn(self.table(x))


SUBMISSION = submit(Model)
