"""Draws the (N, x) pairs of one modulus size, so that no prompt repeats and splits keep apart.

A pair is one int, `x * len(moduli) + index of N`: ten million of them must fit in memory.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from math import gcd

from kit.data.moduli import Modulus
from kit.data.stream import Stream
from kit.errors import UsageError


class Pool:
    def __init__(self, moduli: list[Modulus], pairs: int | None, stream: Stream) -> None:
        self.moduli = moduli
        self.trained: list[int] = []
        self.asked: defaultdict[int, set[int]] = defaultdict(set)  # by depth
        self.used: list[set[int]] = []  # all that an unused x must avoid
        self.allowed: list[int] | None = None  # for x = "any", where the recipe limits that
        if pairs:
            self.allowed = self._units(range(len(moduli)), pairs, [], stream, fresh=False)
            self.used.append(set(self.allowed))

    def draw(self, x: str, rows: int, depth: int, stream: Stream) -> list[int]:
        asked = self.asked[depth]
        listed = list(dict.fromkeys(self.trained)) if x == "trained" else self.allowed
        if x in ("unused", "fresh"):
            pairs = self._held_out(x, rows, [asked], stream)
        elif listed is None:
            pairs = self._units(range(len(self.moduli)), rows, [asked], stream, fresh=False)
        else:
            free = [pair for pair in listed if pair not in asked]
            _require(rows, len(free))
            pairs = _first_new(stream.shuffled(free), rows, [])
        asked.update(pairs)
        if x == "any" and listed is None and not any(asked is s for s in self.used):
            self.used.append(asked)
        return pairs

    def draw_ladder(self, x: str, rows: int, stream: Stream) -> list[int]:
        """The same pairs serve every rung, and no split."""
        pairs = self._held_out(x, rows, [], stream)
        self.used.append(set(pairs))
        return pairs

    def _held_out(self, x: str, rows: int, avoid: list[set[int]], stream: Stream) -> list[int]:
        count = len(self.moduli)
        indices = sorted({pair % count for pair in self.trained}) or range(count)
        return self._units(indices, rows, self.used + avoid, stream, fresh=x == "fresh")

    def _units(
        self, indices: Sequence[int], rows: int, avoid: list[set[int]], stream: Stream, fresh: bool
    ) -> list[int]:
        """A trajectory holds only squares after its start, so a fresh x is an unused non-square."""
        moduli, count = self.moduli, len(self.moduli)

        def eligible(x: int, modulus: Modulus) -> bool:
            return x < modulus.n and gcd(x, modulus.n) == 1 and not (fresh and modulus.is_square(x))

        def candidates() -> Iterator[int]:
            for number in stream.numbers(max(moduli[i].n for i in indices) * len(indices)):
                x, which = divmod(number, len(indices))
                if eligible(x, moduli[indices[which]]):
                    yield x * count + indices[which]

        supply = sum(moduli[i].units - (moduli[i].squares if fresh else 0) for i in indices)
        if supply - sum(map(len, avoid)) < rows:
            chosen = set(indices)
            gone = (divmod(pair, count) for pair in set(chain.from_iterable(avoid)))
            _require(rows, supply - sum(i in chosen and eligible(x, moduli[i]) for x, i in gone))
        return _first_new(candidates(), rows, avoid)


def _require(rows: int, supply: int) -> None:
    if rows > supply:
        raise UsageError(f"it needs {rows:,} pairs of N and x, and only {supply:,} are left")


def _first_new(candidates: Iterable[int], rows: int, avoid: list[set[int]]) -> list[int]:
    found: dict[int, None] = {}
    for pair in candidates:
        for taken in avoid:
            if pair in taken:
                break
        else:
            found[pair] = None
            if len(found) == rows:
                break
    return list(found)
