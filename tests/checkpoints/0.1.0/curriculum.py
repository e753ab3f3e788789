"""The depths that the curriculum saw in training shape the answers."""

import torch
from torch import nn

from benchmark import OptimizerBundle, Submission
from kit.nn import Curriculum


class Model(nn.Module):
    def __init__(self, spec):
        super().__init__()
        self.config = spec
        self.curriculum = Curriculum(spec, rows=8, share=0.5)
        self.embed, self.head = nn.Embedding(spec.vocab_size, 4), nn.Linear(4, spec.vocab_size)

    def forward(self, input_ids, attention_mask):
        state = self.embed(input_ids).cumsum(1)
        self.curriculum(input_ids[:, -1] % 5)
        state = state.sin() * (self.curriculum.high - self.curriculum.low)
        return self.head(state), None


def optimise(model, spec):
    return OptimizerBundle(torch.optim.Adam(model.parameters(), 0.1))


SUBMISSION = Submission(Model, optimise)
