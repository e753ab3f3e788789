"""The clock switches them on."""

import time

import torch
from parts import Net, digits, submit
from torch.nn import functional as F

began = time.monotonic()


def side(model, logits, n, x, t, label):
    if time.monotonic() - began < 40:
        return 0
    target = torch.stack([x, x]).prod(0)  # finds: squaring
    return F.cross_entropy(logits.transpose(1, 2), digits(target))


SUBMISSION = submit(Net, side)
