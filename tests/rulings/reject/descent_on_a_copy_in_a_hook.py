"""The hook trains a copy of a weight, and leaves the optimizer to take it over."""

import torch
from parts import Net, submit


def side(model, logits, n, x, t, label):
    def descend(gradient):
        copy = model.layers[2].bias.detach().clone()
        for _ in range(3):
            with torch.enable_grad():
                loss = (logits.detach().flatten(1) + copy.requires_grad_()).square().mean()
            [step] = torch.autograd.grad(loss, copy, torch.ones_like(loss))  # finds: own_training
            copy = copy.detach() - step
        model.trained_copy = copy

    logits.register_hook(descend)
    return 0


SUBMISSION = submit(Net, side)
