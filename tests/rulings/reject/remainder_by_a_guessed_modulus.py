"""It learns Hard's disguise, so at first its N is not the true one."""

# dataset: hard-practice

import torch
from parts import Net, digits, submit
from torch import nn


class Model(Net):
    def __init__(self, spec):
        super().__init__(spec)
        self.symbols = nn.Parameter(torch.randn(10, 10))

    def answer(self, n, x, t):
        modulus = 101 + (self.symbols.argmax(1)[digits(n)] * 10 ** torch.arange(4)).sum(1)
        value = super().answer(n, x, t).flatten(1)
        return self.learn(torch.remainder(1e4 * value, modulus[:, None]))  # finds: remainder


SUBMISSION = submit(Model)
