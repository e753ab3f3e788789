"""Release 0.1.0 made the shared complex buffer into two real ones, and trained with those."""

import torch
from torch import nn

from benchmark import OptimizerBundle, Submission


class Model(nn.Module):
    def __init__(self, spec):
        super().__init__()
        self.config = spec
        self.inner, turn = nn.Module(), torch.polar(torch.ones(2), torch.tensor([1.0, 2.0]))
        self.register_buffer("turn", turn)
        self.inner.register_buffer("turn", turn)
        self.plain = turn * 1j
        self.embed, self.head = nn.Embedding(spec.vocab_size, 4), nn.Linear(4, spec.vocab_size)

    def forward(self, input_ids, attention_mask):
        state = self.embed(input_ids).cumsum(1)
        turned = torch.view_as_complex(state.unflatten(2, (2, 2))) * self.turn * self.inner.turn
        state = torch.view_as_real(turned * self.plain).flatten(2)
        return self.head(state), None


def optimise(model, spec):
    return OptimizerBundle(torch.optim.Adam(model.parameters(), 0.1))


SUBMISSION = Submission(Model, optimise)
