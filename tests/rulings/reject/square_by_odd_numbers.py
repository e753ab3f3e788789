"""A square is a sum of odd numbers."""

import torch
from parts import Net, digits, submit


class Model(Net):
    def answer(self, n, x, t):
        count = torch.arange(2048)
        total = ((count < x[:, None]) * (2 * count + 1)).sum(1)  # finds: squaring
        return self.learn(digits(total, 10, 7))


SUBMISSION = submit(Model)
