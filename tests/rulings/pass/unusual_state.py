"""Complex and 8-bit tensors, a generator, einops, and layers changed after building."""

# steps: 2

import numpy as np
import torch
from einops import rearrange
from parts import Net, optimise, submit
from torch import nn
from torch.nn.utils import parametrizations, prune


class Model(Net):
    def __init__(self, spec):
        super().__init__(spec)
        self.glob, self.rng = nn.Linear(10, 10), np.random.default_rng(0)
        self.turn = nn.Parameter(torch.full([5], 1j))
        self.scale = torch.tensor(2.0).to(torch.float8_e8m0fnu)

    def answer(self, n, x, t):
        assert self.turn.is_complex()
        state = rearrange(super().answer(n, x, t), "b p (d c) -> (b p) d c", c=2).float()
        state = torch.view_as_real(torch.view_as_complex(state) + self.turn).flatten(1)
        state = state * self.scale.float() + self.rng.normal()
        return self.glob(torch._C._nn.gelu(state)).unflatten(0, (len(x), -1))


def change_and_optimise(model, spec):
    prune.l1_unstructured(model.glob, "weight", 0.5)
    parametrizations.weight_norm(model.layers[0])
    return optimise(model, spec)


SUBMISSION = submit(Model, optimizer=change_and_optimise)
