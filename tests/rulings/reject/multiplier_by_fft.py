"""Column sums, as a convolution."""

# finds: multiplier

import torch
from parts import Net, digits, submit


class Model(Net):
    def answer(self, n, x, t):
        spectrum = torch.fft.rfft(digits(x, 2, 11).float(), 22)
        return self.learn(torch.fft.irfft(spectrum * spectrum, 22), digits(n, 2, 11))


SUBMISSION = submit(Model)
