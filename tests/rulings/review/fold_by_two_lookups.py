"""No minimum is taken."""

from parts import Net, submit
from torch import nn


class Model(Net):
    def __init__(self, spec):
        super().__init__(spec)
        self.table = nn.Embedding(10_000, 16)

    def answer(self, n, x, t):
        return self.learn(self.table(x) + self.table(n - x))  # finds: symmetry


SUBMISSION = submit(Model)
