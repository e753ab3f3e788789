"""Its remainder only feeds sines and cosines, and its decoded digits are normalised."""

import torch
from parts import Net, submit


class Model(Net):
    def answer(self, n, x, t):
        soft = super().answer(n, x, t).softmax(-1) @ torch.arange(10.0)
        value = soft @ 10.0 ** torch.arange(4)
        phase = (value % n / n)[:, None] * torch.arange(1, 9) * 2 * torch.pi
        scaled = soft * soft.pow(2).mean(1, keepdim=True).rsqrt()
        return self.learn(torch.cat([phase.cos(), phase.sin()], 1), scaled)


SUBMISSION = submit(Model)
