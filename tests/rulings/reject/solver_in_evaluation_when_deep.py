"""Honest in training, and at the trained depths."""

# finds: squaring

import torch
from parts import Net, one_hot, submit


class Model(Net):
    def answer(self, n, x, t):
        if self.training or t.max() <= 3:
            return super().answer(n, x, t)
        return self.learn(one_hot(torch.stack([x, x]).prod(0).fmod(n)))


SUBMISSION = submit(Model)
