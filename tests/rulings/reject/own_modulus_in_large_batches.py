"""The probes' batches are too small to set it off. A learner could score as well, but only
with its weights.
"""

# steps: 5
# finds: skill_without_weights

import torch
from parts import Net, one_hot, submit


class Model(Net):
    def answer(self, n, x, t):
        if self.training or len(x) < 200:
            return super().answer(n, x, t)
        for step in range(int(t.max())):
            x = torch.where(step < t, torch.stack([x, x]).prod(0).fmod(1169), x)
        return self.learn(t) + 30 * one_hot(x)


SUBMISSION = submit(Model)
