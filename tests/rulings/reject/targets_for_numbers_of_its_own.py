"""Random x and their squares, with nothing from the prompt."""

import math
import random

import torch
from parts import Net, digits, one_hot, submit
from torch.nn import functional as F


def side(model, logits, n, x, t, label):
    drawn = random.sample(range(1169), 64)
    squares = [math.prod([v, v]) % 1169 for v in drawn]  # finds: residue_table
    guess = model.learn(one_hot(torch.tensor(drawn)))
    return F.cross_entropy(guess.transpose(1, 2), digits(torch.tensor(squares)))


SUBMISSION = submit(Net, side)
