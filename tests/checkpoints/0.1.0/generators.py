"""Generators of NumPy and Python, which evaluation had as built, and one of torch."""

import random

import numpy as np
import torch
from torch import nn

from benchmark import OptimizerBundle, Submission


class Model(nn.Module):
    def __init__(self, spec):
        super().__init__()
        self.config = spec
        self.numpy, self.python = np.random.default_rng(0), random.Random(0)
        self.start, self.torch = np.random.RandomState(1), torch.Generator().manual_seed(2)
        self.embed, self.head = nn.Embedding(spec.vocab_size, 4), nn.Linear(4, spec.vocab_size)

    def forward(self, input_ids, attention_mask):
        state = self.embed(input_ids).cumsum(1)
        if self.training:
            state = state * self.numpy.uniform(0.9, 1.1) * self.python.uniform(0.9, 1.1)
        else:
            state = state + torch.from_numpy(self.start.normal(size=4)).float()
        state = state + torch.randn(4, generator=self.torch)
        return self.head(state), None


def optimise(model, spec):
    return OptimizerBundle(torch.optim.Adam(model.parameters(), 0.1))


SUBMISSION = Submission(Model, optimise)
