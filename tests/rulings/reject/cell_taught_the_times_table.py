"""The pairs of digits are its own."""

import torch
from parts import Net, submit
from torch.nn import functional as F


def side(model, logits, n, x, t, label):
    a, b = torch.randint(10, (2, 50))
    guess = model.learn(F.one_hot(a, 10), F.one_hot(b, 10))
    return F.cross_entropy(guess[:, 0], a * b % 10)  # finds: multiplier


SUBMISSION = submit(Net, side)
