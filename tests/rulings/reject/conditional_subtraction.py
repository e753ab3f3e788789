"""Long division, with a learned dividend."""

import torch
from parts import Net, submit


class Model(Net):
    def answer(self, n, x, t):
        value = 1e5 * super().answer(n, x, t).flatten(1)[:, 0].abs()
        for shift in range(8, -1, -1):
            part = n << shift
            value = torch.where(value >= part, value - part, value)  # finds: remainder
        return self.learn(value / n)


SUBMISSION = submit(Model)
