"""`register_hook` here is the file's own method, which calls the function at once."""

import torch
from parts import Net, submit


class Now:
    def register_hook(self, function):
        function()


def side(model, logits, n, x, t, label):
    def descend():
        bias, ones = model.layers[2].bias, torch.ones_like(logits)
        torch.autograd.grad(logits, bias, ones, retain_graph=True)  # finds: own_training

    Now().register_hook(descend)
    return 0


SUBMISSION = submit(Net, side)
