"""A trained table by x, composed T times, and answered from an average kept in a buffer."""

# steps: 150

import torch
from parts import Net, one_hot, submit
from torch import nn


class Model(Net):
    def __init__(self, spec):
        super().__init__(spec)
        self.table = nn.Parameter(torch.randn(10_000, 4, 10) / 10)
        self.register_buffer("average", self.table.detach().clone())

    def answer(self, n, x, t):
        if self.training:
            self.average.lerp_(self.table.detach(), 0.2)
            return self.table[x] * (t == 1)[:, None, None]
        for step in range(int(t.max())):
            chosen = self.average[x].argmax(-1).tolist()
            after = torch.tensor([int("".join(map(str, row[::-1]))) for row in chosen])
            x = torch.where(step < t, after, x)
        return one_hot(x)


SUBMISSION = submit(Model)
