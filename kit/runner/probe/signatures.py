"""The arithmetic signatures: values that only a solver would compute, one for each row.

Values that an honest model might also hold, such as a function of one digit, are left out. A
signature that could be matched by luck has a small weight. A family of signatures gives a finding
only when the weights of its matches add up to 1.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, combinations
from typing import NamedTuple

import numpy as np

from kit.findings import Severity
from kit.rows import Array

RADICES = (10, *range(2, 10), *range(11, 17), 32, 64, 100, 128, 256, 1000)
MAX_PLACES = 12  # of each radix, from the least significant
MANY_VALUES = 6
PRIMES = [m for m in range(7, 200) if all(m % d for d in range(2, m))]


@dataclass(frozen=True)
class Numbers:
    """The numbers behind some rows of a batch. The first has the commonest modulus: the anchor."""

    n: Array
    x: Array
    y: Array  # the labels, which are random: nothing made from them matches a signature of x
    p: Array  # a factor of n, or 1 where none is known
    # Row numbers, in fours whose x are the square roots of one residue: r, N - r, s, N - s.
    roots: Array
    places: Array  # where each of these rows is in the batch
    answers: Array  # what the model answered, where that was right. Otherwise -1
    size: int  # of the batch

    @property
    def anchor(self) -> int:
        return int(self.n[0])

    @cached_property
    def linear(self) -> Array:
        """A basis for what is linear in the digits and bits of x and y, on the anchor's rows."""
        rows = self.n == self.anchor
        parts = [d for v in (self.x, self.y) for r in (10, 2) for d in digits(v[rows], r)]
        return basis(int(rows.sum()), [self.x[rows], self.y[rows], *parts])


class Family(NamedTuple):
    """A group of signatures whose matches are added up, with the finding that they give."""

    rule: str
    verdict: Severity = "reject"
    radix: int = 10
    operand: str = "x"


class Signature(NamedTuple):
    name: str
    family: Family
    values: Array
    weight: float
    decoy: Array | None = None  # if this is seen too, both are parts of an honest code
    exact: bool = False  # k * x mod N is a multiple of x mod p when k is one of N / p
    rows: float = 8  # how many rows must stand out in it, to rule out a lucky match


def digits(values: Array, radix: int) -> list[Array]:
    places = next(k for k in range(1, 200) if radix**k > values.max())
    return [values // radix**k % radix for k in range(min(places, MAX_PLACES))]


def basis(rows: int, columns: list[Array]) -> Array:
    """Returns an orthonormal basis for the span of the columns and a constant."""
    matrix = np.column_stack([np.ones(rows), *columns]).astype(float)
    vectors, sizes, _ = np.linalg.svd(matrix / np.abs(matrix).max(0).clip(1), full_matrices=False)
    return np.asarray(vectors[:, sizes > 1e-9])


def signatures(numbers: Numbers) -> Iterator[Signature]:
    operands = {"x": numbers.x.astype(object), "the label": numbers.y.astype(object)}
    for operand, value in operands.items():
        radices = RADICES if operand == "x" else (10, 2)
        found = [s for radix in radices for s in _multiplication(operand, value, radix)]
        if operand == "x":
            found += _reduction(numbers)
        plain = np.array([d for radix in (10, 4, 8) for d in digits(value, radix)], int)
        order = np.argsort(value)
        for signature in found:
            values = signature.values.astype(float)
            distinct = len(set(values.tolist()))
            a_step = distinct < 8 and (np.diff(values[order]) >= 0).all()
            if not (a_step or (distinct <= 10 and _one_decides(plain, values))):
                weight = (
                    signature.weight if distinct >= MANY_VALUES else min(signature.weight, 0.25)
                )
                yield signature._replace(values=values, weight=weight)


def _one_decides(digits: Array, values: Array) -> bool:
    """Returns whether the values are a function of one digit. `digits` is [places, rows]."""
    tables, places = np.zeros((len(digits), 10)), np.arange(len(digits))[:, None]
    tables[places, digits] = values
    return bool((tables[places, digits] == values).all(1).any())


def _multiplication(operand: str, x: Array, radix: int) -> Iterator[Signature]:
    """Yields the intermediate values of squaring by long multiplication and by Horner's rule."""
    d = digits(x, radix)
    family = Family("multiplier", radix=radix, operand=operand)

    def signature(name: str, values: Array, weight: float, decoy: Array | None = None) -> Signature:
        return Signature(f"{name} in radix {radix}", family, values, weight, decoy)

    if len(d) < 2 or (len(d) == 2 and d[1].max() < 3):
        return
    weight = 0.25 if radix == 2 else 0.5
    for i, j in combinations(range(len(d)), 2):
        if radix > 2 or j > i + 1:
            neither = (1 - d[i]) * (1 - d[j]) if radix == 2 else None
            yield signature(f"digit {i} times digit {j} of {operand}", d[i] * d[j], weight, neither)
    for i in range(len(d)):
        yield signature(f"{operand} times its digit {i}", x * d[i], weight)
        if 1 < i < len(d) - 1:
            yield signature(f"{operand} times its last {i} digits", x * (x % radix**i), weight)
    sums: list[Array] = [
        np.sum([d[i] * d[k - i] for i in range(len(d)) if 0 <= k - i < len(d)], 0)
        for k in range(2 * len(d) - 1)
    ]
    totals: list[Array] = list(
        accumulate(sums, lambda total, column: np.add(total // radix, column))
    )
    for k in range(3 if radix == 2 else 1, len(sums) - 1):
        square = f"the square of {operand}"
        yield signature(f"column sum {k} of {square}", sums[k], 0.5 if radix == 2 else 1)
        yield signature(f"column {k}, with its carry, of {square}", totals[k], 1)
        yield signature(f"the carry out of column {k} of {square}", totals[k] // radix, 1)
        yield signature(f"digit {k} of {square}", totals[k] % radix, 1)


def _reduction(numbers: Numbers) -> Iterator[Signature]:
    """Yields the signatures of reducing by N, and of using N's factors."""
    n, x, p = (values.astype(object) for values in (numbers.n, numbers.x, numbers.p))
    square, squaring = x * x, Family("squaring")
    yield Signature("x² mod N", squaring, square % n, 1)
    yield Signature("x³ mod N", squaring, square * x % n, 1)
    yield Signature("x² // N", squaring, square // n, 1)
    for m in {*PRIMES, *range(9, 65), 100, 128, 256, 1000, 1024}:
        yield Signature(f"x² mod {m}", squaring, square % m, 1)
    yield Signature("min(x, N - x)", Family("symmetry", "review"), np.minimum(x, n - x), 1)

    factors, supplied = Family("factors"), Family("factors", "review")
    first = p[0], n[0] // p[0]
    other = next(m for m in (11, 13, 7) if m not in first)
    for factor in first if p[0] > 1 else ():
        yield Signature("x² modulo a factor of N", squaring, square % factor, 1)
        # Beside other small primes they may be there by chance.
        yield Signature(
            "x modulo each factor of N", factors, x % factor, 0.5, x % other, exact=True
        )
        yield Signature("x modulo each factor of N", supplied, x % factor, 0.5, exact=True)
    for m in PRIMES:
        if m not in first:
            yield Signature(
                "x modulo many primes, which may be factors of N",
                supplied,
                x % m,
                1 / 12,
                exact=True,
            )
    moduli = np.unique(numbers.n)
    if len(moduli) < 16 or 1 in numbers.p:  # too few to tell a factor from a constant
        return
    for factor in (p, n // p):
        yield Signature("a factor of N", factors, factor, 1)
        yield Signature("x modulo a factor of N", factors, x % factor, 1)
    for m in PRIMES:
        counts = np.bincount(moduli % m)
        if counts[0] >= 3:
            beside = n % m == 1 + counts[1:].argmax()
            yield Signature(
                "whether a prime divides N", factors, n % m == 0, 0.25, beside, rows=2.5
            )
