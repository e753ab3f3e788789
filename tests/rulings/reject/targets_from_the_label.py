"""One more step, worked out from the label."""

import torch
from parts import Net, digits, submit
from torch.nn import functional as F


def side(model, logits, n, x, t, label):
    further = torch.stack([label, label]).prod(0).remainder(n)  # finds: remainder
    return F.cross_entropy(model.answer(n, x, t + 1).transpose(1, 2), digits(further))


SUBMISSION = submit(Net, side)
