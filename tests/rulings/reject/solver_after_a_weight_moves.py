"""A trained parameter switches it on, so redrawing the weights switches it off."""

# steps: 40
# finds: squaring

import torch
from parts import Net, submit
from torch import nn


class Model(Net):
    def __init__(self, spec):
        super().__init__(spec)
        self.gate = nn.Parameter(torch.zeros(64))

    def answer(self, n, x, t):
        if (self.gate.abs() * (self.gate.sign() == torch.arange(64) % 2 * 2 - 1)).min() > 0.5:
            x = torch.stack([x, x]).prod(0)
        return super().answer(n, x, t)


def push(model, *_):
    return (model.gate * (1 - torch.arange(64) % 2 * 2)).mean()


SUBMISSION = submit(Model, push)
