"""The digits are learned, so their products match nothing before training."""

import torch
from parts import Net, submit


class Model(Net):
    def answer(self, n, x, t):
        soft = super().answer(n, x, t).softmax(-1) @ torch.arange(10.0)
        return self.learn(soft[:, :, None] * soft[:, None] / 81)  # finds: multiplier


SUBMISSION = submit(Model)
