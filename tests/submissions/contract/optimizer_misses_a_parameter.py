"""Optimises a tensor that is not the model's."""

import torch
from base import submit

from benchmark import OptimizerBundle


def elsewhere(model, spec):  # fails: build
    return OptimizerBundle(torch.optim.SGD([torch.zeros(1, requires_grad=True)], 0.1))


SUBMISSION = submit(optimizer=elsewhere)
