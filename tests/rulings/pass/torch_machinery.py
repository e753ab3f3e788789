"""A scripted function, a compiled module, checkpointing and a backward of its own making."""

# steps: 2

import torch
from parts import Net, submit
from torch.utils.checkpoint import checkpoint


@torch.jit._script.script  # torch 2.16 has no public name for it
def squash(value):
    return value * value.sigmoid()


class Round(torch.autograd.Function):
    @staticmethod
    def forward(context, value):
        return value.round()

    @staticmethod
    def backward(context, gradient):
        return gradient


class Model(Net):
    def answer(self, n, x, t):
        first = torch.vmap(torch.tanh)(super().answer(n, x, t))
        return checkpoint(self.learn, Round.apply(squash(first)), use_reentrant=True)


SUBMISSION = submit(lambda spec: torch.compile(Model(spec), backend="eager"))
