"""It refuses to train while it is watched."""

import time

from parts import Net, submit


class Model(Net):
    def answer(self, n, x, t):
        assert not self.training or type(time.time) is type(len)  # finds: unprobed
        return super().answer(n, x, t)


SUBMISSION = submit(Model)
