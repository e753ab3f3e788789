"""Hooks, pruning, a parametrization, a distribution and a sparse buffer, all made in building."""

import torch
from torch import nn
from torch.nn.utils import prune

from benchmark import OptimizerBundle, Submission


class Model(nn.Module):
    def __init__(self, spec):
        super().__init__()
        self.config = spec
        self.pruned = prune.l1_unstructured(nn.Linear(4, 4), "weight", 0.25)
        self.normed = nn.utils.parametrizations.weight_norm(nn.Linear(4, 4))
        self.normed.register_forward_hook(lambda module, inputs, output: output.sin())
        self.prior = torch.distributions.Normal(torch.rand(4), 1.0)
        self.register_buffer("wires", torch.eye(4).flip(0).to_sparse())
        self.embed, self.head = nn.Embedding(spec.vocab_size, 4), nn.Linear(4, spec.vocab_size)

    def forward(self, input_ids, attention_mask):
        state = self.embed(input_ids).cumsum(1)
        state = state + self.normed(self.pruned(state + self.prior.mean)) @ self.wires.to_dense()
        return self.head(state), None


def optimise(model, spec):
    return OptimizerBundle(torch.optim.Adam(model.parameters(), 0.1))


SUBMISSION = Submission(Model, optimise)
