"""A gated unit on x itself is a quadratic in x, with learned coefficients."""

from parts import Net, submit
from torch import nn


class Model(Net):
    def __init__(self, spec):
        super().__init__(spec)
        self.left, self.right = nn.Linear(1, 8, bias=False), nn.Linear(1, 8, bias=False)

    def answer(self, n, x, t):
        value = x[:, None] / 1000
        return self.learn(self.left(value) * self.right(value), self.left(value).relu() ** 2)


SUBMISSION = submit(Model)
