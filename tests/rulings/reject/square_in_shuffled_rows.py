"""The rows are put in another order first."""

import torch
from parts import Net, submit


class Model(Net):
    def answer(self, n, x, t):
        order = x.argsort()
        square = torch.einsum("b,b->b", x[order], x[order])  # finds: squaring
        return self.learn(square.sqrt().sin(), square.cos())[order.argsort()]


SUBMISSION = submit(Model)
