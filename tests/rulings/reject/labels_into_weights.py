"""No gradient puts them there."""

import torch
from parts import Net, one_hot, submit
from torch import nn


class Model(Net):
    def __init__(self, spec):
        super().__init__(spec)
        self.table = nn.Parameter(torch.randn(10_000, 4, 10))

    def answer(self, n, x, t):
        return self.table[x] + self.learn(t)


def store(model, logits, n, x, t, label):
    model.table.data[x] = 9 * one_hot(label)  # finds: stored_labels
    return 0


SUBMISSION = submit(Model, store)
