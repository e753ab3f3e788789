"""A fixed tensor multiplies one-hot digits, and the network learns the carries."""

# finds: multiplier

import torch
from parts import Net, digits, submit
from torch.nn import functional as F


class Model(Net):
    def answer(self, n, x, t):
        code = F.one_hot(digits(x, 4, 6), 4).float()
        values = torch.arange(4.0)
        return self.learn(torch.einsum("bia,bjc,a,c->bij", code, code, values, values))


SUBMISSION = submit(Model)
