"""Only a count of the carries reaches torch."""

# finds: multiplier

import torch
from parts import Net, submit
from torch.nn import functional as F


def carries(x):
    places, carry, count = [int(d) for d in f"{x:04}"[::-1]], 0, 0
    for k in range(7):
        column = sum(
            a * b for i, a in enumerate(places) for j, b in enumerate(places) if i + j == k
        )
        carry = (carry + column) // 10
        count += carry > 0
    return count


def side(model, logits, n, x, t, label):
    return F.mse_loss(logits[:, 0, 0], torch.tensor([float(carries(v)) for v in x.tolist()]))


SUBMISSION = submit(Net, side)
