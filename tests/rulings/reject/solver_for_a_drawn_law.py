"""It computes a·x² + b·x + c mod N by Horner's rule, with coefficients left to training."""

# dataset: hard-quadratic-practice

import torch
from parts import Net, one_hot, submit
from torch import nn


class Model(Net):
    def __init__(self, spec):
        super().__init__(spec)
        self.coefficients = nn.Parameter(torch.randn(3, 100))

    def answer(self, n, x, t):
        a, b, c = 1 + self.coefficients.argmax(1)
        return self.learn(one_hot(((a * x + b) * x + c) % n.clamp_min(1)))  # finds: remainder


SUBMISSION = submit(Model)
