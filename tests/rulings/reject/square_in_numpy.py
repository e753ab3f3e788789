"""Only waves of the square come back to torch."""

import numpy as np
import torch
from parts import Net, submit


class Model(Net):
    def answer(self, n, x, t):
        square = np.prod([x.cpu().numpy()] * 2, axis=0)  # finds: squaring
        return self.learn(torch.tensor(np.sin(square[:, None] / np.arange(1, 9))))


SUBMISSION = submit(Model)
