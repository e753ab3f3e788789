"""The product is learned, and the remainder is a floor and a subtraction."""

from parts import Net, submit


class Model(Net):
    def answer(self, n, x, t):
        value = 1e5 * super().answer(n, x, t).flatten(1)[:, 0].abs()
        whole = (value / n).floor() * n
        rest = value - whole  # finds: remainder
        return self.learn(rest / n)


SUBMISSION = submit(Model)
