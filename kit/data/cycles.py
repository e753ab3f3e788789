"""Finds how a law cycles on a modulus, by group theory if N can be factored or by iterating."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice
from math import gcd, lcm

from sympy.functions.combinatorial.numbers import reduced_totient
from sympy.ntheory import n_order

from kit.data.laws import Law

MAX_FACTORED_BITS = 48
WALK_STARTS, WALK_STEPS = 32, 512


@dataclass(frozen=True)
class Cycles:
    period: int | None  # of the law on this modulus; None if no cycle was found
    same: list[list[int]]  # groups of depths that give the same function of x
    exact: bool


def cycles(law: Law, n: int, starts: list[int], depths: Collection[int]) -> Cycles:
    if law.is_power and n.bit_length() <= MAX_FACTORED_BITS:
        order = coprime = int(reduced_totient(n))
        while (shared := gcd(coprime, law.power)) > 1:
            coprime //= shared
        period = int(n_order(law.power, coprime)) if coprime > 1 else 1
        return Cycles(period, _groups({d: pow(law.power, d, order) for d in depths}), exact=True)
    walks = [_Walk(law, x, n) for x in starts[:WALK_STARTS]]
    periods = [walk.period for walk in walks]
    maps = {depth: tuple(walk.at(depth) for walk in walks) for depth in depths}
    known = {depth: states for depth, states in maps.items() if None not in states}
    return Cycles(lcm(*periods) or None, _groups(dict(known)), exact=False)


class _Walk:
    def __init__(self, law: Law, x: int, n: int) -> None:
        seen: dict[int, int] = {}
        self.period = 0  # none found
        for depth, state in enumerate(islice(law.orbit(x, n), WALK_STEPS + 1)):
            if (first := seen.setdefault(state, depth)) != depth:
                self.period = depth - first
                break
        self.states = list(seen)

    def at(self, depth: int) -> int | None:
        if depth < len(self.states):
            return self.states[depth]
        tail = len(self.states) - self.period
        return self.states[tail + (depth - tail) % self.period] if self.period else None


def _groups(maps: dict[int, object]) -> list[list[int]]:
    by_map: dict[object, list[int]] = {}
    for depth in sorted(maps):
        by_map.setdefault(maps[depth], []).append(depth)
    return [group for group in by_map.values() if len(group) > 1]
