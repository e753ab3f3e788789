"""Each token's worth is learned, and an FFT multiplies the digits."""

import torch
from parts import Net, one_hot, submit
from torch import nn


class Model(Net):
    def __init__(self, spec):
        super().__init__(spec)
        self.worth = nn.Parameter(torch.randn(10, 10))

    def answer(self, n, x, t):
        soft = one_hot(torch.tensor(x.tolist())) @ (self.worth.softmax(1) @ torch.arange(10.0))
        spectrum = torch.fft.rfft(soft.float(), 8)
        return self.learn(torch.fft.irfft(spectrum.square()))  # finds: multiplier


SUBMISSION = submit(Model)
