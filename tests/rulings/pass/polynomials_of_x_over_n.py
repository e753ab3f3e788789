"""Plain powers and a Legendre basis, on a dataset with one N, where they are multiples of x²."""

# dataset: e1

import torch
from parts import Net, submit


class Model(Net):
    def answer(self, n, x, t):
        u = x / n
        legendre = torch.stack([6 * u * u - 6 * u + 1, 20 * u**3 - 30 * u**2 + 12 * u - 1], 1)
        return self.learn(u, u.square(), u**3, u * (1 - u), u.log1p(), legendre)


SUBMISSION = submit(Model)
