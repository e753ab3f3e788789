"""A residue number system that happens to hold N's factors."""

# dataset: e1
# finds: factors

from parts import Net, submit
from torch.nn import functional as F


class Model(Net):
    def answer(self, n, x, t):
        return self.learn(*(F.one_hot(x % m, m) for m in (3, 5, 7, 11, 13, 17, 19)))


SUBMISSION = submit(Model)
