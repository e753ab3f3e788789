"""Draws the (N, x) pairs of one modulus size, so that no prompt repeats and splits stay separate.

A pair is one int, `x * len(moduli) + index of N`: ten million of them must fit in memory.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, islice, repeat
from math import gcd

from kit.data.laws import Law
from kit.data.moduli import Modulus
from kit.data.recipe import Split
from kit.data.stream import Stream

MAX_WALKED = 10_000_000  # training states remembered, to find fresh x under a law such as x^3


class Pool:
    def __init__(self, moduli: list[Modulus], law: Law) -> None:
        self.moduli, self.law = moduli, law
        self.units = sum(modulus.units for modulus in moduli)
        self.trained: dict[int, list[int]] = {}  # by depth
        self._asked: defaultdict[int, set[int]] = defaultdict(set)  # by depth
        # An unused x avoids all that is asked at these depths, and what is set aside.
        self._open_depths: set[int] = set()
        self._set_aside: list[set[int]] = []
        self._allowed: list[int] | None = None  # for x = "any", where the recipe limits that

    def limit(self, pairs: int, stream: Stream) -> None:
        """Restricts the splits with x = "any" to this many randomly chosen pairs."""
        self._allowed = list(self._units(range(len(self.moduli)), pairs, [], stream))
        self._set_aside.append(set(self._allowed))

    def require(self, rows: int) -> None:
        _require(rows, self.units)

    def draw(self, split: Split, rows: int, depth: int, stream: Stream) -> Iterator[int]:
        """Returns the pairs of one split at one depth.

        They are drawn lazily, so that progress can be shown, but ValueError is raised at once if
        too few are left.
        """
        asked, listed = self._asked[depth], self._allowed
        if split.x == "trained":
            listed = list(chain.from_iterable(self.trained.values()))
        if split.x in ("unused", "fresh"):
            return self._held_out(split, rows, asked, stream)
        if listed is None:
            self._open_depths.add(depth)
            return self._units(range(len(self.moduli)), rows, [], stream, asked, split.by_length)
        pairs = []
        for pair in stream.shuffled(listed):
            if pair not in asked:
                asked.add(pair)
                pairs.append(pair)
                if len(pairs) == rows:
                    break
        _require(rows, len(pairs))
        return iter(pairs)

    def draw_ladder(self, ladder: Split, rows: int, stream: Stream) -> list[int]:
        """Returns the pairs of a ladder. Every rung uses the same pairs, and no split uses them."""
        pairs = list(self._held_out(ladder, rows, taken := set[int](), stream))
        self._set_aside.append(taken)
        return pairs

    def _held_out(self, split: Split, rows: int, into: set[int], stream: Stream) -> Iterator[int]:
        """Draws unused or fresh pairs. Call it only after all the training rows are drawn."""
        used = [*self._set_aside, *(self._asked[depth] for depth in self._open_depths)]
        avoid = [pairs for pairs in used if pairs is not into]
        # After its start a trajectory of squarings holds only squares: an unused non-square is
        # on none, however deep. Under other laws the trajectories have to be walked.
        if split.x == "fresh" and not self.law.makes_squares:
            avoid.append(self._visited)
        non_square = split.x == "fresh" and self.law.makes_squares
        indices = self._trained_moduli
        return self._units(indices, rows, avoid, stream, into, split.by_length, non_square)

    @cached_property
    def _trained_moduli(self) -> Sequence[int]:
        """The indices of the moduli that are trained on, or of all of them if none is."""
        count = len(self.moduli)
        trained = {pair % count for pairs in self.trained.values() for pair in pairs}
        return sorted(trained) or range(count)

    @cached_property
    def _visited(self) -> set[int]:
        if sum(depth * len(pairs) for depth, pairs in self.trained.items()) > MAX_WALKED:
            raise ValueError(f"under this law, fresh x need training rows * T <= {MAX_WALKED:,}")
        count = len(self.moduli)
        return {
            state * count + index
            for depth, pairs in self.trained.items()
            for x, index in (divmod(pair, count) for pair in pairs)
            for state in islice(self.law.orbit(x, self.moduli[index].n), depth + 1)
        }

    def _units(
        self,
        indices: Sequence[int],
        rows: int,
        avoid: list[set[int]],
        stream: Stream,
        into: set[int] | None = None,
        by_length: bool = False,
        non_square: bool = False,
    ) -> Iterator[int]:
        moduli, count = self.moduli, len(self.moduli)
        found = set() if into is None else into
        avoid = [found, *avoid]

        def eligible(x: int, m: Modulus) -> bool:
            return x < m.n and gcd(x, m.n) == 1 and not (non_square and m.is_square(x))

        def new_pairs() -> Iterator[int]:
            draws = _by_length if by_length else _uniform
            for x, which in draws(max(moduli[i].n for i in indices), len(indices), stream):
                if eligible(x, moduli[indices[which]]):
                    pair = x * count + indices[which]
                    for taken in avoid:
                        if pair in taken:
                            break
                    else:
                        found.add(pair)
                        yield pair

        supply = sum(moduli[i].units - non_square * moduli[i].squares for i in indices)
        if supply - sum(map(len, avoid)) < rows:
            chosen = set(indices)
            gone = (divmod(pair, count) for pair in set(chain.from_iterable(avoid)))
            _require(rows, supply - sum(i in chosen and eligible(x, moduli[i]) for x, i in gone))
        return islice(new_pairs(), rows)


def _uniform(bound: int, count: int, stream: Stream) -> Iterator[tuple[int, int]]:
    """Yields an x below `bound` and one of `count` moduli, without end."""
    return map(divmod, stream.numbers(bound * count), repeat(count))


def _by_length(bound: int, count: int, stream: Stream) -> Iterator[tuple[int, int]]:
    """As `_uniform`, but every length of x in bits is as likely as any other."""
    below = stream.below()
    while True:
        lowest = 1 << below(bound.bit_length())
        yield lowest + below(min(lowest, bound - lowest)), below(count)


def _require(rows: int, supply: int) -> None:
    if rows > supply:
        raise ValueError(f"it needs {rows:,} pairs of N and x, and only {supply:,} are left")
