"""Two equilibrium layers, whose backward also works out the gradients of their weights."""

# steps: 2

import torch
from parts import Net, submit
from torch import nn


def cell(state, given, weight):
    with torch.autocast(state.device.type, enabled=False):  # backward runs without it
        return (state @ weight + given).tanh()


class Equilibrium(torch.autograd.Function):
    @staticmethod
    def forward(context, given, weight):
        state = torch.zeros_like(given)
        for _ in range(6):
            state = cell(state, given, weight)
        context.save_for_backward(state, given, weight)
        return state

    @staticmethod
    def backward(context, gradient):
        with torch.enable_grad():
            state, *inputs = (saved.detach().requires_grad_() for saved in context.saved_tensors)
            again = cell(state, *inputs)
        total = gradient
        for _ in range(3):
            total = gradient + torch.autograd.grad(again, state, total, retain_graph=True)[0]
        return torch.autograd.grad(again, inputs, grad_outputs=total)


class Model(Net):
    def __init__(self, spec):
        super().__init__(spec)
        self.weight = nn.Parameter(torch.randn(10, 10) / 10)

    def answer(self, n, x, t):
        first = Equilibrium.apply(super().answer(n, x, t).float(), self.weight)
        return Equilibrium.apply(first, self.weight)


SUBMISSION = submit(Model)
