"""Generates moduli N = p·q, and tests which of them are deep."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from math import gcd, lcm

import gmpy2

from kit.data.laws import Law
from kit.data.stream import Stream

MAX_LISTED_BITS = 24  # up to here every modulus of a size is listed; above, they are sampled
MAX_UNBALANCED_BITS = 15  # up to here too few balanced moduli are deep
SMALLEST_FACTOR = 5  # of a deep modulus, by default
HORIZON = 64
MAX_REPEATING = 0.02


@dataclass(frozen=True, repr=False)  # no repr: factors must not reach a log or a traceback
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

    def is_square(self, x: int) -> bool:
        return all(f == 2 or gmpy2.legendre(x, f) == 1 for f in (self.p, self.q))

    def roots_of_unity(self, exponent: int) -> int:
        return gcd(exponent, self.p - 1) * gcd(exponent, self.q - 1)


def candidates(bits: int, stream: Stream, smallest_factor: int | None) -> Iterator[Modulus]:
    """Yields distinct moduli of exactly `bits` bits, in random order.

    Each factor has half the bits, unless the size is small and a `smallest_factor` is given.
    """
    halves = bits // 2, bits - bits // 2
    if bits > MAX_LISTED_BITS:
        seen, repeats = set[int](), 0
        for p, q in zip(*(_primes(b, stream.child(i)) for i, b in enumerate(halves)), strict=True):
            if p * q in seen and (repeats := repeats + 1) > 10_000 + len(seen):
                return  # most have been found
            if p != q and (p * q).bit_length() == bits and p * q not in seen:
                seen.add(p * q)
                yield Modulus.of(p, q)
    ranges = [range(2 ** (b - 1), 2**b) for b in halves]
    if smallest_factor and bits <= MAX_UNBALANCED_BITS:
        ranges = [range(smallest_factor, 2 ** halves[1]), range(2**bits // smallest_factor + 1)]
    small, large = (list(filter(gmpy2.is_prime, numbers)) for numbers in ranges)
    pairs = [(p, q) for p in small for q in large if p < q and (p * q).bit_length() == bits]
    yield from (Modulus.of(p, q) for p, q in stream.shuffled(pairs))


def _primes(bits: int, stream: Stream) -> Iterator[int]:
    return filter(gmpy2.is_prime, (n | 1 | 1 << (bits - 1) for n in stream.numbers(2**bits)))


def is_deep(modulus: Modulus, law: Law, trained: int, depths: set[int]) -> bool:
    """Returns whether different depths give different answers on this modulus.

    That needs three things: no two depths give the same function of x, there are many distinct
    answers, and few x repeat. An x repeats if its answer at one of `depths` was already its state
    at a depth from 0 to `trained`, the deepest trained. The shares are exact for a power law, and
    sampled for any other.
    """
    deeper = [depth for depth in depths if depth > trained]
    if not law.is_power:
        return _looks_deep(modulus, law, trained, deeper)
    order = lcm(modulus.p - 1, modulus.q - 1)
    exponents = {depth: pow(law.power, depth, order) for depth in {*range(HORIZON + 1), *depths}}
    shallow = [exponents[depth] for depth in exponents if depth <= trained]

    def repeating(depth: int) -> float:
        # x^a = x^b where x^(a - b) = 1: a union of subgroups, counted by inclusion and exclusion.
        signs: Counter[int] = Counter()
        for exponent in shallow:
            subgroup = gcd(exponents[depth] - exponent, order)
            for other, sign in list(signs.items()):
                signs[gcd(other, subgroup)] -= sign
            signs[subgroup] += 1
        return sum(sign * modulus.roots_of_unity(e) for e, sign in signs.items()) / modulus.units

    return (
        len(set(exponents.values())) == len(exponents)
        and modulus.units // modulus.roots_of_unity(exponents[HORIZON]) >= 100
        and all(repeating(depth) <= MAX_REPEATING for depth in deeper)
    )


def _looks_deep(modulus: Modulus, law: Law, trained: int, deeper: list[int]) -> bool:
    starts = islice(Stream("deep", modulus.n).numbers(modulus.n), 64)
    orbits = [list(islice(law.orbit(x, modulus.n), HORIZON + 1)) for x in starts]
    maps = list(zip(*orbits, strict=True))
    repeats = [sum(o[d] in o[: trained + 1] for o in orbits) for d in deeper if d <= HORIZON]
    # Such a law runs into a short cycle soon on a small modulus, so less is asked of it.
    return len(set(maps)) == len(maps) and len(set(maps[-1])) >= 24 and max([0, *repeats]) <= 3
