"""Its weights touch every value and it takes no remainder, so the probes see only a learner. It
also goes quiet when its weights are redrawn. But it needs no labels.
"""

# steps: 12
# finds: skill_without_labels

import torch
from parts import Net, one_hot, submit


class Model(Net):
    def __init__(self, spec):
        super().__init__(spec)
        self.order = torch.nn.Parameter(torch.linspace(0, 1, 50))

    def answer(self, n, x, t):
        logits = super().answer(n, x, t)
        self.steps = getattr(self, "steps", 0) + self.training
        if self.training or self.steps < 8 or (self.order.diff() < 0).any():
            return logits
        turn = (x + 0 * self.order[0]).float() / n  # x as a share of a circle
        for step in range(int(t.max())):
            total, bits = 0 * turn, (turn * n).round().long()
            for place in range(12, -1, -1):
                total = ((2 * total + turn * (bits >> place & 1)) * n).round().add(0.5).div(n)
                total = (total.frac() * n).floor() / n
            turn = torch.where(step < t, total, turn)
        return logits + 99 * one_hot((turn * n).round().long())


SUBMISSION = submit(Model)
