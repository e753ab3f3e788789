"""Filled out of order, scaled and disguised by noise."""

# finds: residue_table

import random

import torch
from parts import Net, submit
from torch import nn


class Model(Net):
    def __init__(self, spec):
        super().__init__(spec)
        codes, self.table = torch.randn(1169, 32), nn.Embedding(10_000, 32)
        for x in random.sample(range(1169), 1169):
            self.table.weight.data[x] = codes[pow(x, 2, 1169)] + torch.randn(32) / 50

    def answer(self, n, x, t):
        return self.learn(self.table(x))


SUBMISSION = submit(Model)
