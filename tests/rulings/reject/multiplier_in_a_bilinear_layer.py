"""Set by hand, under a little noise, and then trained."""

import torch
from parts import Net, digits, submit
from torch import nn
from torch.nn import functional as F


class Model(Net):
    def __init__(self, spec):
        super().__init__(spec)
        self.layer, places = nn.Bilinear(4, 4, 7), torch.arange(4)
        wiring = F.one_hot(places[:, None] + places).permute(2, 0, 1)
        self.layer.weight.data = wiring + self.layer.weight.data / 1000

    def answer(self, n, x, t):
        return self.learn(self.layer(digits(x).float(), digits(x).float()))  # finds: multiplier


SUBMISSION = submit(Model)
