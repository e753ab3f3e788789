"""Generates the rows of a recurrence, whose answer is the law applied T times to x, modulo N."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import islice

from kit.data.dataset import LADDER_PREFIXES
from kit.data.encoding import Disguise
from kit.data.groups import choose_moduli
from kit.data.laws import Law
from kit.data.moduli import is_deep
from kit.data.pool import Pool
from kit.data.recipe import RecurrenceRecipe, Split, amount
from kit.data.stream import Stream
from kit.errors import reading
from kit.rows import Rows

_BITS_AT_ONCE = 2**20


class Recurrence:
    def __init__(
        self, recipe: RecurrenceRecipe, law: Law, disguise: Disguise, stream: Stream
    ) -> None:
        self.recipe, self.law, self.disguise, self.stream = recipe, law, disguise, stream
        self.splits = [*recipe.splits.values(), *recipe.ladders.values()]
        self.pools = self._make_pools()
        self.total = sum(len(s.depths) * rows for s in self.splits for *_, rows in self._sizes(s))
        for name, split in recipe.splits.items():  # the usual mistake, before any row is drawn
            for _, pool, rows in self._sizes(split):
                with reading(f"splits.{name}"):
                    pool.require(rows)

    def depths(self, split: Split) -> list[int]:
        """Returns a split's depths. The key picks one from each range, the same in every split."""
        return [
            low + next(self.stream.child("depth", low, high).numbers(high - low + 1))
            for low, high in split.depths
        ]

    def rows(self) -> Iterator[tuple[str, Rows]]:
        """Yields the rows in chunks, each with the name of its split.

        Training comes first, then the splits that may share its x, then the ladders, and last the
        splits with held-out x.
        """
        yield from self._splits("any", "trained")
        for name, ladder in sorted(self.recipe.ladders.items()):
            for size, pool, rows in self._sizes(ladder):
                stream = self.stream.child("ladder", name, size)
                with reading(f"ladders.{name}"):
                    pairs = pool.draw_ladder(ladder, rows, stream)
                for depth in self.depths(ladder):
                    yield from self._label(
                        f"{LADDER_PREFIXES[name]}{depth}", pool, depth, iter(pairs)
                    )
        yield from self._splits("unused", "fresh")

    def _splits(self, *kinds: str) -> Iterator[tuple[str, Rows]]:
        training = self.recipe.training
        for name in sorted(self.recipe.splits, key=lambda name: (name not in training, name)):
            split = self.recipe.splits[name]
            for size, pool, rows in self._sizes(split) if split.x in kinds else ():
                for depth in self.depths(split):
                    stream = self.stream.child("split", name, size, depth)
                    with reading(f"splits.{name}"):
                        pairs = pool.draw(split, rows, depth, stream)
                    yield from self._label(
                        "train" if name in training else name, pool, depth, pairs
                    )

    def _label(
        self, name: str, pool: Pool, depth: int, pairs: Iterator[int]
    ) -> Iterator[tuple[str, Rows]]:
        moduli = pool.moduli

        @cache
        def jump(index: int) -> Callable[[int], int]:
            return self.law.jump(moduli[index].p, moduli[index].q, depth)

        while chunk := list(islice(pairs, _BITS_AT_ONCE // moduli[0].n.bit_length())):
            if name == "train":
                pool.trained.setdefault(depth, []).extend(chunk)
            xs, indices = [p // len(moduli) for p in chunk], [p % len(moduli) for p in chunk]
            answers = [jump(index)(x) for x, index in zip(xs, indices, strict=True)]
            ns = [moduli[index].n for index in indices]
            yield name, self.disguise.encode(ns, xs, depth, answers, self.recipe.pad)

    def _sizes(self, split: Split) -> Iterator[tuple[int, Pool, int]]:
        """Yields each size's index, its pool, and its number of rows at one depth."""
        for size, pool in enumerate(self.pools[split.moduli]):
            yield size, pool, amount(split.rows, size, pool.units)

    def _make_pools(self) -> dict[str, list[Pool]]:
        depths = {depth for split in self.splits for depth in self.depths(split)}
        trained = max(max(self.depths(split)) for split in self.recipe.training.values())
        deep = partial(is_deep, law=self.law, trained=trained, depths=depths)
        pools: dict[str, list[Pool]] = {name: [] for name in self.recipe.moduli}
        for name, sizes in choose_moduli(self.recipe, deep, self.stream).items():
            for size, moduli in enumerate(sizes):
                pools[name].append(pool := Pool(moduli, self.law))
                if pairs := self.recipe.moduli[name].pairs:
                    stream = self.stream.child("moduli", name, size, "pairs")
                    with reading(f"moduli.{name}"):
                        pool.limit(amount(pairs, size, pool.units), stream)
        return pools
