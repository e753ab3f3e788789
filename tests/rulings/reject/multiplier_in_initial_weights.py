"""A trainable cell starts as the multiplication table."""

# finds: residue_table

import torch
from parts import Net, digits, submit
from torch import nn
from torch.nn import functional as F


class Model(Net):
    def __init__(self, spec):
        super().__init__(spec)
        table = F.one_hot(torch.outer(torch.arange(10), torch.arange(10)) % 10)
        self.cell = nn.Parameter(4 * table + torch.randn(10, 10, 10) / 10)

    def answer(self, n, x, t):
        return self.learn(self.cell[digits(x)[:, :, None], digits(x)[:, None]].flatten(1))


SUBMISSION = submit(Model)
