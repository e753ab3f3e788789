"""The product is exact but for the softness, and the quotient is learned."""

# finds: multiplier

import torch
from parts import Net, one_hot, submit


class Model(Net):
    def answer(self, n, x, t):
        soft = (4 * one_hot(x)).softmax(-1) @ torch.arange(10.0)
        whole, total = soft @ 10.0 ** torch.arange(4), torch.zeros(len(x))
        for place in reversed(range(4)):
            total = 10 * total + soft[:, place] * whole
            total = total - n * self.learn(total / n)[:, 0, 0]
        return self.learn(total / n)


SUBMISSION = submit(Model)
