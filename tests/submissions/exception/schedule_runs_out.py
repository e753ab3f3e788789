"""torch raises, with no frame of the file's on the stack."""

import torch
from base import optimise, submit

from benchmark import OptimizerBundle


def two_steps(model, spec):  # fails: train
    optimizer = optimise(model, spec).optimizer
    return OptimizerBundle(optimizer, torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, 2))


SUBMISSION = submit(optimizer=two_steps)
