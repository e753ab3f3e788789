"""The map that is applied T times: x -> times * x^power + linear * x + plus, mod N."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from math import lcm

import gmpy2

MAX_QUOTIENT = 10**40
_NAMED = {"square": "x^2", "cube": "x^3"}
_FORMULA = re.compile(
    r"(?:(?P<times>[1-9]\d{0,30})\*?)?x"
    r"(?:\^(?P<power>[1-9]\d{0,5})(?:(?P<sign>[+-])(?:(?P<linear>\d{1,30})\*?)?x)?)?"
    r"(?P<plus>[+-]\d{1,30})?",
    re.ASCII,
)
_RANGE = re.compile(r"\[\s*(\d{1,30})\s*,\s*(\d{1,30})\s*\]", re.ASCII)


def fill_ranges(formula: str, below: Callable[[int], int]) -> str:
    """Replaces each [lowest, highest] by a number. `below` picks one from `range(its argument)`."""

    def pick(span: re.Match[str]) -> str:
        low, high = map(int, span.groups())
        before, after = formula[: span.start()].strip(), formula[span.end() :].strip()
        if low > high or before[-1:] not in "+-" or after[:1] not in "xX*":
            raise ValueError("a range in a law is [lowest, highest], and stands for a coefficient")
        return str(low + below(high - low + 1))

    return _RANGE.sub(pick, formula)


@dataclass(frozen=True)
class Law:
    times: int = 1
    power: int = 2
    plus: int = 0
    linear: int = 0  # 0 where the power is 1

    @classmethod
    def parse(cls, text: str) -> "Law":
        text = "".join(text.lower().split()).replace("**", "^").replace("²", "^2")
        match = _FORMULA.fullmatch(_NAMED.get(text, text))
        if not match or (match["sign"] and match["power"] == "1"):
            raise ValueError(
                "a law is `square`, `cube` or a formula such as `x^2 + 1`, `3x + 7` or "
                "`2x^2 + 5x + [1, 99]`"
            )
        linear = int(match["sign"] + (match["linear"] or "1")) if match["sign"] else 0
        return cls(
            int(match["times"] or 1), int(match["power"] or 1), int(match["plus"] or 0), linear
        )

    @property
    def is_power(self) -> bool:
        """Whether the law is a pure power of x, whose cycles group theory gives exactly."""
        return self.times == 1 and self.plus == self.linear == 0 and self.power > 1

    @property
    def makes_squares(self) -> bool:
        return self.is_power and self.power % 2 == 0

    @property
    def has_shortcut(self) -> bool:
        """Whether `jump` can apply the law many times without iterating it."""
        return self.is_power or self.power == 1

    def cost(self, bits: int) -> int:
        """Returns the rough cost of one step, where squaring a small number costs 1."""
        return int((-(-bits // 256)) ** 2 * max(1, self.power.bit_length() - 1))

    def quotient(self, x: int, n: int) -> int:
        """Returns how many times one step subtracts or adds N, up to `MAX_QUOTIENT`."""
        if (x.bit_length() - 1) * self.power > (n * MAX_QUOTIENT**2).bit_length():
            return MAX_QUOTIENT
        whole = self.times * x**self.power + self.linear * x + self.plus
        return int(min(abs(whole // n), MAX_QUOTIENT))

    def orbit(self, x: int, n: int) -> Iterator[int]:
        """Yields x, and then each following state, without end."""
        times, power, linear, plus = self.times, self.power, self.linear, self.plus
        while True:
            yield x
            x = (times * (x * x if power == 2 else pow(x, power, n)) + linear * x + plus) % n

    def jump(self, p: int, q: int, depth: int) -> Callable[[int], int]:
        """Returns a function that applies the law `depth` times to an x coprime to p * q."""
        n = p * q
        if self.is_power:
            exponent = pow(self.power, depth, lcm(p - 1, q - 1))
            return lambda x: int(gmpy2.powmod(x, exponent, n))
        if self.power == 1:
            a = self.times  # a^T x + plus * (a^T - 1) / (a - 1)
            series = depth if a == 1 else (pow(a, depth, n * (a - 1)) - 1) // (a - 1)
            scale, shift = pow(a, depth, n), self.plus * series
            return lambda x: (scale * x + shift) % n
        return lambda x: next(islice(self.orbit(x, n), depth, None))
