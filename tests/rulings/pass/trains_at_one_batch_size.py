"""It keeps a state for each row of a training batch, so it runs on no batch of another size."""

import torch
from parts import Net, one_hot, submit


class Model(Net):
    def __init__(self, spec):
        super().__init__(spec)
        self.register_buffer("carried", torch.zeros(512, 1))

    def answer(self, n, x, t):
        carried = self.carried if self.training else torch.zeros(len(x), 1)
        return self.learn(one_hot(x), carried)


SUBMISSION = submit(Model)
