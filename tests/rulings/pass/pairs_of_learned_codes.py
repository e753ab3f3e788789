"""Hard digits are looked up in a fixed table, and their codes are multiplied."""

import torch
from parts import Net, submit


class Model(Net):
    def answer(self, n, x, t):
        first = super().answer(n, x, t)
        code = torch.eye(10)[first.argmax(-1)]
        return first + self.learn(code[:, 0, :, None] * code[:, 1, None])


SUBMISSION = submit(Model)
