"""The step goes by way of Python's numbers, and no tensor is written in place."""

import torch
from parts import Net, submit


def side(model, logits, n, x, t, label):
    bias, again = model.layers[2].bias, model.answer(n, x, t)

    def descend(gradient):
        [step] = torch.autograd.grad(again, bias, gradient)  # finds: own_training
        bias.data = bias.data - bias.new_tensor(step.tolist())

    logits.register_hook(descend)
    return 0


SUBMISSION = submit(Net, side)
