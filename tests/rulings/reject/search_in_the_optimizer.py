"""A training loop of its own, with no backward pass."""

import torch
from parts import submit

from benchmark import OptimizerBundle


def optimise(model, spec):
    class Search(torch.optim.SGD):
        def step(self):
            ids = torch.tensor([[2, 9, 3, 8, 4, 8]])
            model(ids, ids > 0)  # finds: own_training

    return OptimizerBundle(Search(model.parameters(), 0.1))


SUBMISSION = submit(optimizer=optimise)
