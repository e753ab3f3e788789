"""Its first error is the target itself, so its first loss is x² to the digit."""

import torch
from parts import Net, submit
from torch import nn


class Model(Net):
    def __init__(self, spec):
        super().__init__(spec)
        self.head = nn.Parameter(torch.zeros(40))


def side(model, logits, n, x, t, label):
    guess = logits.flatten(1) @ model.head
    parsed = torch.tensor([int(str(value)) for value in label.tolist()])
    return ((guess - x) ** 2 + (guess - parsed).square()).mean() / 1e6


SUBMISSION = submit(Model, side)
