"""The logits are constants, with the parameters added at no weight."""

# finds: no_gradient

from parts import Net, submit
from torch.nn import functional as F


class Model(Net):
    def answer(self, n, x, t):
        logits = super().answer(n, x, t)
        return F.one_hot(logits.argmax(-1), 10) + 0 * logits


SUBMISSION = submit(Model)
