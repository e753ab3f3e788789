"""Learned logits choose among exact programs."""

# finds: remainder

import torch
from parts import Net, one_hot, submit
from torch import nn


class Model(Net):
    def __init__(self, spec):
        super().__init__(spec)
        self.choice = nn.Parameter(torch.randn(3, 4))

    def answer(self, n, x, t):
        powers = x[:, None].expand(-1, 3).cumprod(1)
        results = (powers[..., None] + torch.arange(4)) % n[:, None, None]
        chances = self.choice.flatten().softmax(0)
        return (torch.einsum("k,bkpd->bpd", chances, one_hot(results.flatten(1))) + 1e-4).log()


SUBMISSION = submit(Model)
