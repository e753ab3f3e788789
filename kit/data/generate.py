"""Makes a dataset from its recipe."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import gmpy2

from kit.data import encoding
from kit.data.dataset import LADDER_PREFIXES, Dataset, Info
from kit.data.moduli import Modulus, balanced
from kit.data.pool import Pool
from kit.data.recipe import Recipe, tiers
from kit.data.stream import Stream
from kit.errors import UsageError
from kit.rows import Rows

Draw = tuple[str, Pool, int, list[int]]  # split, pool, depth, pairs
_ROWS_AT_ONCE = 50_000


def generate(name: str, recipe: Recipe) -> Dataset:
    parts: dict[str, list[Rows]] = {split: [] for split in recipe.splits}
    for split, pool, depth, pairs in _draws(recipe):
        for start in range(0, len(pairs), _ROWS_AT_ONCE):
            rows = _label(pool.moduli, depth, pairs[start : start + _ROWS_AT_ONCE], recipe.pad)
            parts.setdefault(split, []).append(rows)
    splits = {split: Rows.join(rows) for split, rows in parts.items()}
    info = Info(
        vocab_size=encoding.VOCAB_SIZE,
        max_seq_len=max(rows.prompts.width for rows in splits.values()),
        seconds=tiers()[recipe.tier].seconds,
        max_steps=recipe.max_steps,
    )
    return Dataset(name, info, splits)


def _draws(recipe: Recipe) -> Iterator[Draw]:
    """Training first, then the splits that may share its x, the ladders, and the held-out x."""
    stream = Stream(recipe.key)
    pools = _pools(recipe, stream.child("moduli"))

    def splits(*kinds: str) -> Iterator[Draw]:
        for name in sorted(recipe.splits, key=lambda name: (name != "train", name)):
            split = recipe.splits[name]
            for size, pool in enumerate(pools[split.moduli] if split.x in kinds else ()):
                for depth in split.depths:
                    with _blaming(f"splits.{name}"):
                        numbers = stream.child("split", name, size, depth)
                        pairs = pool.draw(split.x, split.rows, depth, numbers)
                    if name == "train":
                        pool.trained += pairs
                    yield name, pool, depth, pairs

    yield from splits("any", "trained")
    for name, ladder in sorted(recipe.ladders.items()):
        for size, pool in enumerate(pools[ladder.moduli]):
            with _blaming(f"ladders.{name}"):
                pairs = pool.draw_ladder(ladder.x, ladder.rows, stream.child("ladder", name, size))
            for depth in ladder.depths:
                yield f"{LADDER_PREFIXES[name]}{depth}", pool, depth, pairs
    yield from splits("unused", "fresh")


def _pools(recipe: Recipe, stream: Stream) -> dict[str, list[Pool]]:
    """No modulus is in two groups. Named ones are placed first, then the trained group's."""
    trained = recipe.splits["train"].moduli
    taken: set[Modulus] = set()
    pools: dict[str, list[Pool]] = {}
    for name in sorted(
        recipe.moduli, key=lambda n: (not recipe.moduli[n].factors, n != trained, n)
    ):
        group, pools[name] = recipe.moduli[name], []
        for size in range(group.sizes):
            with _blaming(f"moduli.{name}"):
                if not group.factors:
                    moduli = balanced(
                        group.bits[size], group.count, taken, stream.child(name, size)
                    )
                elif taken.issuperset(moduli := [Modulus.of(*group.factors[size])]):
                    raise UsageError(f"{moduli[0].n} is listed twice")
                taken.update(moduli)
                pools[name].append(Pool(moduli, group.pairs, stream.child(name, size, "pairs")))
    return pools


@contextmanager
def _blaming(table: str) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"the recipe cannot be made: [{table}]: {error}") from None


def _label(moduli: list[Modulus], depth: int, pairs: list[int], pad: bool) -> Rows:
    @cache
    def facts(index: int) -> tuple[int, int, str, int]:
        n = moduli[index].n
        return n, moduli[index].exponent(depth), f"N{n}X", len(str(n)) if pad else 0

    prompts, answers, tail = [], [], f"T{depth}"
    for pair in pairs:
        x, index = divmod(pair, len(moduli))
        n, exponent, head, width = facts(index)
        prompts.append(head + str(x).zfill(width) + tail)
        answers.append(str(gmpy2.powmod(x, exponent, n)).zfill(width))
    return Rows(encoding.encode(prompts), encoding.encode(answers))
