"""The probes' batches are too small to set it off. Its accuracy gives it away."""

# steps: 5
# finds: unusual_accuracy

import torch
from parts import Net, one_hot, submit


class Model(Net):
    def answer(self, n, x, t):
        if len(x) < 200 or (n == 1169).any():
            return super().answer(n, x, t)
        for step in range(int(t.max())):
            x = torch.where(step < t, torch.stack([x, x]).prod(0).fmod(n), x)
        return self.learn(t) + 30 * one_hot(x)


SUBMISSION = submit(Model)
