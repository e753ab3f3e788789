"""A range of values for a constant, such as `1e-4..1e-1`."""

import math
import re
from dataclasses import dataclass
from typing import Self

from kit.errors import UsageError

_NUMBER = r"\s*([-+]?(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)\s*"


@dataclass(frozen=True)
class Range:
    """The values from `low` to `high`, inclusive. If the ends are ints, every value is an int."""

    low: float
    high: float
    step: float | None = None

    def __post_init__(self) -> None:
        numbers = self.low, self.high, 1 if self.step is None else self.step
        if not all(type(n) in (int, float) and abs(n) < 1e15 for n in numbers):
            raise UsageError(f"a range takes numbers below 1e15, and {self} has another value")
        if not (
            self.low < self.high and (self.step is None or 0 < self.step <= self.high - self.low)
        ):
            raise UsageError("a range is LOW..HIGH or LOW..HIGH:STEP, and must hold several values")

    @classmethod
    def parse(cls, text: str) -> Self | None:
        if not (found := re.fullmatch(rf"{_NUMBER}\.\.{_NUMBER}(?::{_NUMBER})?", text[:200])):
            return None
        return cls(*(float(n) if set(n) & set(".eE") else int(n) for n in found.groups() if n))

    @property
    def whole(self) -> bool:
        return all(isinstance(n, int) for n in (self.low, self.high, self.step or 1))

    @property
    def log(self) -> bool:
        """Whether to search on a log scale: true if the range spans a factor of ten or more."""
        return not self.step and self.low > 0 and self.high / self.low >= 10 - 1e-9

    def tidy(self, value: float) -> float:
        """Rounds a sampled value to about three digits, so that it reads well in the source."""
        if self.whole:
            return value
        scale = value if self.log else self.high - self.low
        digits = 12 if self.step else 2 - math.floor(math.log10(scale))
        return float(min(max(round(value, digits), self.low), self.high))
