"""The map that is applied T times: x -> times * x^power + plus, mod N."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from math import lcm

import gmpy2

MAX_QUOTIENT = 10**40
_NAMED = {"square": "x^2", "cube": "x^3"}
_FORMULA = re.compile(r"(?:([1-9]\d{0,30})\*?)?x(?:\^([1-9]\d{0,5}))?([+-]\d{1,30})?", re.ASCII)


@dataclass(frozen=True)
class Law:
    times: int = 1
    power: int = 2
    plus: int = 0

    @classmethod
    def parse(cls, text: str) -> "Law":
        text = "".join(text.lower().split()).replace("**", "^").replace("²", "^2")
        if not (match := _FORMULA.fullmatch(_NAMED.get(text, text))):
            raise ValueError("a law is `square`, `cube` or a formula such as `x^2 + 1` or `3x + 7`")
        return cls(int(match[1] or 1), int(match[2] or 1), int(match[3] or 0))

    @property
    def is_power(self) -> bool:
        """Then it acts on exponents, and group theory answers every question about it."""
        return self.times == 1 and self.plus == 0 and self.power > 1

    @property
    def makes_squares(self) -> bool:
        return self.is_power and self.power % 2 == 0

    @property
    def has_shortcut(self) -> bool:
        return self.is_power or self.power == 1

    def cost(self, bits: int) -> int:
        """Of one step, about, where squaring a small number costs 1."""
        return int((-(-bits // 256)) ** 2 * max(1, self.power.bit_length() - 1))

    def quotient(self, x: int, n: int) -> int:
        """How many times one step takes N away or adds it, up to `MAX_QUOTIENT`."""
        if (x.bit_length() - 1) * self.power > (n * MAX_QUOTIENT**2).bit_length():
            return MAX_QUOTIENT
        return int(min(abs((self.times * x**self.power + self.plus) // n), MAX_QUOTIENT))

    def orbit(self, x: int, n: int) -> Iterator[int]:
        """x, and then each next state, without end."""
        times, power, plus = self.times, self.power, self.plus
        while True:
            yield x
            x = (times * (x * x if power == 2 else pow(x, power, n)) + plus) % n

    def jump(self, p: int, q: int, depth: int) -> Callable[[int], int]:
        """The function that applies the law `depth` times to a unit mod p * q."""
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
