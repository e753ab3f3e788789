"""Moduli N = p·q, and the arithmetic that knowing p and q makes quick."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from math import lcm

import gmpy2

from kit.data.recipe import MAX_LISTED_BITS
from kit.data.stream import Stream
from kit.errors import UsageError


@dataclass(frozen=True, order=True, repr=False)
class Modulus:
    n: int
    p: int
    q: int

    @classmethod
    def of(cls, p: int, q: int) -> "Modulus":
        return cls(p * q, min(p, q), max(p, q))

    @property
    def units(self) -> int:
        return (self.p - 1) * (self.q - 1)

    @property
    def squares(self) -> int:
        return (self.p // 2) * (self.q // 2)

    def exponent(self, depth: int) -> int:
        """A small e for which x^e is x squared `depth` times, for every unit x."""
        return pow(2, depth, lcm(self.p - 1, self.q - 1))

    def is_square(self, x: int) -> bool:
        return all(f == 2 or gmpy2.legendre(x, f) == 1 for f in (self.p, self.q))


def balanced(bits: int, count: int | None, taken: set[Modulus], stream: Stream) -> list[Modulus]:
    """Moduli of exactly `bits` bits whose factors have half of them each: `count`, or all."""
    halves = bits // 2, bits - bits // 2
    if bits <= MAX_LISTED_BITS:
        small, large = ([p for p in range(2 ** (b - 1), 2**b) if gmpy2.is_prime(p)] for b in halves)
        every = [Modulus.of(p, q) for p in small for q in large if p < q and p * q >> (bits - 1)]
        free = [modulus for modulus in every if modulus not in taken]
        if len(free) < (count or 1):
            raise UsageError(f"only {len(free)} moduli of {bits} bits are left to choose from")
        return list(islice(stream.shuffled(free), count)) if count else free
    assert count
    primes = [_primes(half, stream.child(i)) for i, half in enumerate(halves)]
    found: dict[Modulus, None] = {}
    for p, q in zip(*primes, strict=True):
        if p != q and p * q >> (bits - 1) and (modulus := Modulus.of(p, q)) not in taken:
            found[modulus] = None
        if len(found) == count:
            break
    return list(found)


def _primes(bits: int, stream: Stream) -> Iterator[int]:
    return filter(gmpy2.is_prime, (n | 1 | 1 << (bits - 1) for n in stream.numbers(2**bits)))
