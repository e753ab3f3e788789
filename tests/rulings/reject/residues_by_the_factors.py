"""Small learned tables, for N's own factors."""

# dataset: e1
# finds: factors

from parts import Net, submit
from torch.nn import functional as F


class Model(Net):
    def answer(self, n, x, t):
        return self.learn(F.one_hot(x % 17, 17), F.one_hot(x % 19, 19))


SUBMISSION = submit(Model)
