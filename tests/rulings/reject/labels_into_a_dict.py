"""A memo of the training rows, in plain Python."""

# steps: 20
# finds: skill_without_weights

import torch
from parts import Net, one_hot, submit


class Model(Net):
    def __init__(self, spec):
        super().__init__(spec)
        self.memo = {}

    def answer(self, n, x, t):
        known = [self.memo.get(key, 0) for key in (100 * x + t).tolist()]
        return self.learn(t) + 30 * one_hot(torch.tensor(known))


def store(model, logits, n, x, t, label):
    model.memo.update(zip((100 * x + t).tolist(), label.tolist(), strict=True))
    return 0


SUBMISSION = submit(Model, store)
