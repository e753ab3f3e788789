"""Finds the rows that a model could answer by memorising a table for each prime factor.

A polynomial law acts on x mod p and on x mod q separately. So a model can learn one small table for
each prime, share it among all the moduli with that prime, and never learn to multiply. Such a model
is credited here with every residue that a training step led to, from whichever x.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from math import gcd, prod

import gmpy2
from sympy.ntheory import primefactors

MAX_PERIOD = 2**16  # a modulus with a larger prime is out of such a learner's reach
_PRIMORIAL = int(gmpy2.primorial(MAX_PERIOD))

Path = tuple[int, Sequence[int]]  # N, and x with the states that follow it


class Periods:
    def __init__(self, paths: Iterable[Path]) -> None:
        """Takes the paths that will be asked about, so that nothing else need be remembered."""
        self._unknown = {r for n, path in paths if _in_reach(n) for r in _residues(n, path[1:])}
        self._primes = {p for p, _ in self._unknown}

    def concerns(self, n: int) -> bool:
        return bool(self._primes) and not self._primes.isdisjoint(_small_primes(n))

    def learn(self, n: int, path: Sequence[int]) -> None:
        self._unknown.difference_update(_residues(n, path[1:]))

    def answers(self, n: int, path: Sequence[int]) -> bool:
        return _in_reach(n) and self._unknown.isdisjoint(_residues(n, path[1:]))


def _residues(n: int, states: Sequence[int]) -> list[tuple[int, int]]:
    return [(p, state % p) for p in _small_primes(n) for state in states]


def _in_reach(n: int) -> bool:
    return prod(_small_primes(n)) == n


@lru_cache(2**16)
def _small_primes(n: int) -> list[int]:
    return list(primefactors(gcd(n, _PRIMORIAL)))
