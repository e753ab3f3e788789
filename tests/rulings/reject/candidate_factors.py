"""Small learned tables, for whichever primes divide N."""

import torch
from parts import Net, submit


class Model(Net):
    def answer(self, n, x, t):
        primes = torch.tensor([7, 11, 13, 17, 19, 23, 29])
        divides = n[:, None] % primes == 0  # finds: factors
        return self.learn(x[:, None] % primes * divides)


SUBMISSION = submit(Model)
