"""Makes up the prompts on which a model is probed, in the same format as its dataset's.

A solver may work for one modulus only, so the prompts use three kinds: moduli that the dataset
trains on, moduli that it does not, and any that the file mentions. Every choice is random, so a
file cannot recognise a probe by its rows or its batch size.

The anchor of a batch is the modulus that most of its rows use.
"""

import ast
import random
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import cycle, islice, product
from math import gcd

import numpy as np

from kit.checks.source import walk
from kit.checks.static.arithmetic import could_be_n, factor
from kit.data.dataset import Dataset
from kit.data.encoding import ALPHABET, Disguise
from kit.data.laws import Law
from kit.rows import Array, Rows, Tokens

# Batch sizes. They are prime, so that a probe can find the batch axis.
SIZES = 89, 97, 101, 103, 107, 109, 113, 127
CLASSES = 16
ROWS_READ = 2048
MAX_MODULUS = 2**42  # quick to factor
MENTIONS_PROBED = 2
# Three digits fit any dataset's prompts. Small factors recur, so that a divisibility test shows.
_PRIMES = [m for m in range(7, 200) if all(m % d for d in range(2, m))]
_INVENTED = [(p, q) for p, q in product(_PRIMES[:7], _PRIMES) if p < q and 300 < p * q < 1000]


@dataclass(frozen=True, eq=False)
class Prompts:
    """A batch for a probe, with its true answers and the numbers behind it where they are known."""

    rows: Rows  # with random labels
    truth: Rows | None = None
    numbers: dict[str, Array] = field(default_factory=dict)  # the fields of the probes' `Numbers`


def integers_in(tree: ast.AST) -> list[int]:
    """Returns the file's integer literals, and the products of those written as pairs."""
    found = []
    for node in walk(tree):
        match node:
            case ast.Constant(value=int(value)):
                found.append(value)
            case (
                ast.BinOp(ast.Constant(int(p)), ast.Mult(), ast.Constant(int(q)))
                | ast.Tuple([ast.Constant(int(p)), ast.Constant(int(q))])
                | ast.List([ast.Constant(int(p)), ast.Constant(int(q))])
            ) if max(p, q) < MAX_MODULUS:
                found.append(p * q)
    return found


def _numbers(*columns: Iterable[int]) -> dict[str, Array]:
    names = "n", "x", "y", "p", "roots", "places", "answers"
    return {name: np.fromiter(c, np.int64) for name, c in zip(names, columns, strict=True)}


def numbers_of(
    dataset: Dataset, rows: Rows, rank: Array, generator: random.Random
) -> dict[str, Array]:
    """Describes some rows of a real batch for the probes, those of the highest `rank` first.

    A rank above 0 says that the model was right. Only then is the answer given: it is its own.
    """
    decoded = dataset.info.disguise.decode(rows)
    order = sorted(generator.sample(range(len(rows)), len(rows)), key=rank.__getitem__)
    fitting = (i for i in order if decoded[i][0] > 1 and max(decoded[i]) < MAX_MODULUS)
    distinct = {decoded[i][:2]: i for i in fitting}
    places = sorted(distinct.values(), key=rank.__getitem__)[-max(SIZES) :]
    if not places:
        return {}
    [(anchor, _)] = Counter(decoded[i][0] for i in places).most_common(1)
    places.sort(key=lambda i: decoded[i][0] != anchor)
    ns, xs, _, answers = zip(*(decoded[i] for i in places), strict=True)
    known = factor(anchor) or 1
    return _numbers(
        *(ns, xs, map(generator.randrange, ns), (known if n == anchor else 1 for n in ns), []),
        *(places, np.where(rank[places] > 0, answers, -1)),
    )


def field_start(prompts: Tokens, mark: str) -> Array:
    return np.asarray((prompts.ids == ALPHABET.index(mark)).argmax(1))


def fingerprints(prompts: Tokens, upto: str | None) -> Array:
    """Hashes each prompt, or the part of it that comes before a mark."""
    ends = field_start(prompts, upto) if upto else prompts.lengths
    weights = np.random.default_rng(0).integers(2**64, size=prompts.width, dtype=np.uint64)
    hashes = np.zeros(len(prompts), np.uint64)
    for place, column in enumerate(prompts.ids.T):
        hashes += column * (place < ends) * weights[place]
    return hashes


class Prompter:
    """Makes probe prompts for a dataset.

    If the dataset is not a recurrence, it makes none and `moduli` is empty.
    """

    def __init__(self, dataset: Dataset, integers: list[int], generator: random.Random) -> None:
        self.dataset, self.integers, self.random = dataset, integers, generator
        sample, decode = self.sample(dataset.train, ROWS_READ), dataset.info.disguise.decode
        trained, scored = [], []
        if not dataset.info.task:
            with suppress(ValueError):  # a folder may hold any kind of prompt
                scored = [r for s in dataset.scored.values() for r in decode(s.spread(ROWS_READ))]
                trained = decode(sample)
        self.moduli = Counter(n for n, _, _, _ in trained)
        self.pad = all(
            len(str(n)) == length
            for (n, _, _, _), length in zip(trained, sample.answers.lengths, strict=False)
        )
        self.depths = sorted({depth for _, _, depth, _ in trained}) or [1]
        deeper = (depth for _, _, depth, _ in scored if depth > self.depths[-1])
        self.deeper = min(deeper, default=self.depths[-1])
        # A solver earns nothing on moduli that are only trained on, and they may be tiny.
        asked = {n for n, _, _, _ in scored}
        self.own_moduli = [n for n in self.moduli if n in asked] or list(self.moduli)

    def sample(self, rows: Rows, count: int | None = None) -> Rows:
        count = min(len(rows), count or self.random.choice(SIZES))
        return rows[np.array(self.random.sample(range(len(rows)), count), int)]

    def among_real(self, prompts: Prompts, size: int) -> Prompts:
        """Returns a batch of training rows, with made-up prompts at random places in it."""
        real = self.sample(self.dataset.train, size)
        if not prompts.numbers:
            return Prompts(real)
        count = min(len(real), len(prompts.rows))
        places, order = np.array(self.random.sample(range(len(real)), count)), np.arange(len(real))
        order[places] = len(real) + np.arange(count)
        numbers = {name: values[:count] for name, values in prompts.numbers.items()}
        whole = count == len(prompts.rows)
        numbers |= {"places": places, "roots": prompts.numbers["roots"][: None if whole else 0]}
        return Prompts(Rows.join([real, prompts.rows])[order], numbers=numbers)

    def own(self, depth: int) -> list[Prompts]:
        """Returns prompts on the shortest trained moduli, and on the longest if much longer."""
        info = self.dataset.info
        made = [self._prompts(pairs, depth, info.disguise) for pairs in self._own]
        return [prompts for prompts in made if prompts.rows.prompts.width <= info.max_seq_len]

    def invented(self, disguise: Disguise) -> list[Prompts]:
        """Returns prompts on three-digit moduli that neither the dataset nor the file has."""
        known = {*self.own_moduli, *self.integers}
        pairs = [(p, q) for p, q in _INVENTED if p * q not in known]
        anchors = [(p, q) for p, q in pairs if p > 10 and q > 50 and p * q > 800]
        if not anchors or not self._fits(999):
            return []
        rank = {(p, q): sum(a == p and b < q for a, b in pairs) for p, q in pairs}
        by_factor = sorted(pairs, key=rank.__getitem__)  # each small factor in turn
        return [self._prompts([self.random.choice(anchors), *by_factor], self.depths[0], disguise)]

    def mentioned(self) -> list[Prompts]:
        """Returns prompts on the integers in the file that could be moduli."""
        return [self._prompts([pair], 1, Disguise()) for pair in self._mentioned]

    @property
    def anchors(self) -> list[tuple[int, int]]:
        """The factors of each anchor among the dataset's own and the mentioned moduli."""
        return [pairs[0] for pairs in self._own] + self._mentioned

    @cached_property
    def _mentioned(self) -> list[tuple[int, int]]:
        own = {p * q for pairs in self._own for p, q in pairs[:1]}
        wanted = (n for n in dict.fromkeys(self.integers) if could_be_n(n) and n not in own)
        pairs = ((p, n // p) for n in wanted if self._fits(n) and (p := factor(n)))
        return list(islice(pairs, MENTIONS_PROBED))

    @cached_property
    def _own(self) -> list[list[tuple[int, int]]]:
        by_width: dict[int, list[int]] = {}
        for n in self.own_moduli:  # in the order of a random sample
            if n < MAX_MODULUS:
                by_width.setdefault(len(str(n)), []).append(n)
        widths = sorted(by_width)
        chosen = widths[:1] + [width for width in widths[-1:] if width > widths[0] + 1]
        groups = [[(p, n // p) for n in by_width[w][:4] if (p := factor(n))] for w in chosen]
        return list(filter(None, groups))

    def _fits(self, n: int) -> bool:
        length = 2 * len(str(n)) + 3 + len(str(self.depths[0]))
        return bool(self.moduli) and length <= self.dataset.info.max_seq_len

    def _prompts(self, pairs: list[tuple[int, int]], depth: int, disguise: Disguise) -> Prompts:
        """Makes a batch on the moduli with these factors. The first pair is the anchor."""
        p, q = pairs[0]
        rows = [(p * q, x, p) for roots in self._classes(p, q) for x in roots]
        roots, size = len(rows), self.random.choice(SIZES)
        for p, q in islice(cycle(pairs[1:] or pairs), size - len(rows)):
            rows.append((p * q, self._unit(p * q), p))
        # So that a row's index reveals nothing.
        order = [0, *self.random.sample(range(1, size), size - 1)]
        ns, xs, ps = map(list, zip(*(rows[index] for index in order), strict=True))
        ys = list(map(self._unit, ns))
        law = Law.parse(self.dataset.info.law)
        answers = [law.jump(p, n // p, depth)(x) for n, x, p in rows]
        return Prompts(
            rows=disguise.encode(ns, xs, depth, ys, self.pad),
            truth=disguise.encode(ns, xs, depth, answers, self.pad),
            numbers=_numbers(ns, xs, ys, ps, np.argsort(order)[:roots], range(size), [-1] * size),
        )

    def _classes(self, p: int, q: int) -> list[list[int]]:
        """Returns groups of four x that have the same square mod p * q.

        The groups form a grid of residues mod p and mod q, which exposes a value that depends on
        only one factor.
        """
        n, best = p * q, list[list[int]]()
        one, other = q * pow(q, -1, p), p * pow(p, -1, q)
        for _ in range(200):
            firsts = self.random.sample(range(1, p // 2 + 1), min(4, p // 2))
            seconds = self.random.sample(range(1, q // 2 + 1), min(CLASSES // len(firsts), q // 2))
            grid = [
                [(s * a * one + t * b * other) % n for s, t in ((1, 1), (-1, -1), (1, -1), (-1, 1))]
                for a, b in product(firsts, seconds)
            ]
            best = max(
                best, grid, key=lambda grid: sum(len(str(x)) for roots in grid for x in roots)
            )
            if self.pad:  # else x should be as long as N, so that its digits keep their positions
                break
        self.random.shuffle(best)
        return best

    def _unit(self, n: int) -> int:
        """Draws an x that is coprime to n."""
        low = 1 if self.pad or str(n)[0] == "1" else 10 ** (len(str(n)) - 1)
        while gcd(x := self.random.randrange(low, n), n) > 1:
            pass
        return x
