"""Bits, waves with N's period and with integer phases, hashes, and distances to centres."""

# dataset: e1

import torch
from parts import Net, digits, submit
from torch.nn import functional as F


class Model(Net):
    def answer(self, n, x, t):
        phases = 2 * torch.pi * (x[:, None] * torch.arange(1, 41) % n[:, None]) / n[:, None]
        slow = x[:, None] / 1e4 ** torch.linspace(0, 2, 8)
        near = (-(((x / n)[:, None] - torch.linspace(0, 1, 16)) ** 2) * 50).exp()
        hashed = (x * 2654435761 + n) % 61
        wide = torch.cat([phases.sin(), phases.cos(), slow.sin(), slow.cos(), near], 1)
        wide = wide * wide.pow(2).mean(1, keepdim=True).rsqrt()
        plain = digits(x, 2, 11), digits(x) ** 2, x % 3, x % 7, x * 8 // n, n - x, t * t
        return self.learn(wide, F.one_hot(hashed, 61), *plain)


SUBMISSION = submit(Model)
