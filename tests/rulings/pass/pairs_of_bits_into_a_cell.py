"""A one-hot pair of bits holds their product, beside the three other cases."""

from parts import Net, digits, submit
from torch.nn import functional as F


class Model(Net):
    def answer(self, n, x, t):
        bits = digits(x, 2, 8)
        return self.learn(F.one_hot(2 * bits[:, :, None] + bits[:, None], 4))


SUBMISSION = submit(Model)
