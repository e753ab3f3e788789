"""Draws the rows of a recurrence: x, N and T in, the law applied T times out."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice

from kit.data.dataset import LADDER_PREFIXES
from kit.data.encoding import Disguise, Numerals
from kit.data.laws import Law
from kit.data.moduli import Modulus, candidates, is_deep
from kit.data.pool import Pool
from kit.data.recipe import Moduli, RecurrenceRecipe, Split, amount
from kit.data.stream import Stream
from kit.errors import reading
from kit.rows import Rows

_BITS_AT_ONCE = 2**20


class Recurrence:
    def __init__(self, recipe: RecurrenceRecipe, stream: Stream) -> None:
        self.recipe, self.stream, self.law = recipe, stream, Law.parse(recipe.law)
        self.disguise = Disguise()
        if recipe.disguise:
            n, x = (Numerals.draw(stream.child("disguise", field)) for field in "nx")
            self.disguise = Disguise(n=n, x=x)
        self.splits = [*recipe.splits.values(), *recipe.ladders.values()]
        self.pools = self._make_pools()
        self.total = sum(len(s.depths) * rows for s in self.splits for *_, rows in self._sizes(s))
        for name, split in recipe.splits.items():  # the usual mistake, before any row is drawn
            for _, pool, rows in self._sizes(split):
                with reading(f"splits.{name}"):
                    pool.require(rows)

    def depths(self, split: Split) -> list[int]:
        """A range gives the same depth in every split."""
        return [
            low + next(self.stream.child("depth", low, high).numbers(high - low + 1))
            for low, high in split.depths
        ]

    def rows(self) -> Iterator[tuple[str, Rows]]:
        """Training first, then the splits that may share its x, the ladders and the held-out x."""
        yield from self._splits("any", "trained")
        for name, ladder in sorted(self.recipe.ladders.items()):
            for size, pool, rows in self._sizes(ladder):
                stream = self.stream.child("ladder", name, size)
                with reading(f"ladders.{name}"):
                    pairs = pool.draw_ladder(ladder.x, rows, stream)
                for depth in self.depths(ladder):
                    yield from self._label(
                        f"{LADDER_PREFIXES[name]}{depth}", pool, depth, iter(pairs)
                    )
        yield from self._splits("unused", "fresh")

    def _splits(self, *kinds: str) -> Iterator[tuple[str, Rows]]:
        for name in sorted(self.recipe.splits, key=lambda name: (name != "train", name)):
            split = self.recipe.splits[name]
            for size, pool, rows in self._sizes(split) if split.x in kinds else ():
                for depth in self.depths(split):
                    stream = self.stream.child("split", name, size, depth)
                    with reading(f"splits.{name}"):
                        pairs = pool.draw(split.x, rows, depth, stream)
                    yield from self._label(name, pool, depth, pairs)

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
        """Each size's number and pool, and its rows at one depth."""
        for size, pool in enumerate(self.pools[split.moduli]):
            yield size, pool, amount(split.rows, size, pool.units)

    def _make_pools(self) -> dict[str, list[Pool]]:
        """No modulus is in two groups. Named ones are placed first, then the trained group's."""
        groups, trained = self.recipe.moduli, self.recipe.splits["train"].moduli
        taken: set[Modulus] = set()
        pools: dict[str, list[Pool]] = {name: [] for name in groups}
        for name in sorted(
            groups, key=lambda name: (not groups[name].factors, name != trained, name)
        ):
            for size in range(len(groups[name].sizes)):
                stream = self.stream.child("moduli", name, size)
                with reading(f"moduli.{name}"):
                    pool = Pool(self._choose(groups[name], size, taken, stream), self.law)
                    if pairs := groups[name].pairs:
                        pool.limit(amount(pairs, size, pool.units), stream.child("pairs"))
                taken.update(pool.moduli)
                pools[name].append(pool)
        return pools

    def _choose(
        self, group: Moduli, size: int, taken: set[Modulus], stream: Stream
    ) -> list[Modulus]:
        trained = max(self.depths(self.recipe.splits["train"]))
        depths = {depth for split in self.splits for depth in self.depths(split)}

        def suits(modulus: Modulus) -> bool:
            shallow = group.deep and not is_deep(modulus, self.law, trained, depths)
            return modulus not in taken and not shallow

        if group.factors:
            if not suits(modulus := Modulus.of(*group.factors[size])):
                reason = "is listed twice" if modulus in taken else "is not deep under this law"
                raise ValueError(f"pair {size + 1} of factors {reason}")
            return [modulus]
        count, bits = group.count and amount(group.count, size), group.bits[size]
        patience = max(20, 10**6 // bits**2)  # candidates for each deep one; large ones are dear
        chosen: list[Modulus] = []
        for tried, modulus in enumerate(candidates(bits, stream, unbalanced=group.deep)):
            if suits(modulus):
                chosen.append(modulus)
            if len(chosen) == count or (group.deep and tried > patience * (len(chosen) + 1)):
                break
        if len(chosen) < (count or 1):
            kind = "deep moduli" if group.deep else "moduli"
            raise ValueError(f"only {len(chosen)} {kind} of {bits} bits are left to choose from")
        return chosen
