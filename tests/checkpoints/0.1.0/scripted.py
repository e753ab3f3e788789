"""A scripted module with plain attributes, which release 0.1.0 did not walk."""

import torch
from torch import nn

from benchmark import OptimizerBundle, Submission


class Mixer(nn.Module):
    def __init__(self):
        super().__init__()
        self.shift, self.gains, self.calls = torch.rand(4), [0.5, 2.0], 0
        self.mix = nn.Linear(4, 4)

    def forward(self, state):
        self.calls += 1
        return self.mix(state + self.shift).sin() * self.gains[1]


class Model(nn.Module):
    def __init__(self, spec):
        super().__init__()
        self.config = spec
        self.mixer = torch.jit.script(Mixer())
        self.embed, self.head = nn.Embedding(spec.vocab_size, 4), nn.Linear(4, spec.vocab_size)

    def forward(self, input_ids, attention_mask):
        state = self.embed(input_ids).cumsum(1)
        state = self.mixer(state)
        return self.head(state), None


def optimise(model, spec):
    return OptimizerBundle(torch.optim.Adam(model.parameters(), 0.1))


SUBMISSION = Submission(Model, optimise)
