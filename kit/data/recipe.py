"""Recipes: the TOML files that define datasets. docs/recipes.md is the reference."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

import gmpy2
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from kit.data.dataset import rung
from kit.data.laws import Law, fill_ranges
from kit.data.moduli import MAX_LISTED_BITS
from kit.data.tasks import TASKS
from kit.data.tiers import tiers

MAX_ROWS = 20_000_000
MAX_TOKENS = 1_000_000_000
MAX_BITS = 2048
MAX_DEPTH = 2**32
MAX_ITERATIONS = 100_000_000  # rows times T times the cost of a step, for a law with no shortcut
MAX_MODULUS_BITS = 500_000  # count times bits, over all sampled sizes


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _nested(value: Any) -> Any:
    return [value] if isinstance(value, list) and value and isinstance(value[0], int) else value


def _amounts(value: Any) -> Any:
    for amount in (value := _listed(value)):
        if not (
            (type(amount) is int and amount >= 1) or (type(amount) is float and 0 < amount < 1)
        ):
            raise ValueError("give a whole number from 1, or a share between 0 and 1")
    return value


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,39}$")]
Word = Annotated[str, BeforeValidator(_lower)]
Positive = Annotated[int, Field(ge=1)]
Pair = Annotated[list[Positive], Field(min_length=2, max_length=2)]
# These hold either a single value that all sizes share, or one value for each size.
Counts = Annotated[list[Positive], BeforeValidator(_listed), Field(min_length=1, max_length=1000)]
Amounts = Annotated[list[int | float], BeforeValidator(_amounts), Field(min_length=1)]
# A depth is a number, or [lowest, highest] for the key to choose from.
Span = Annotated[Pair, BeforeValidator(lambda v: v if isinstance(v, list) else [v, v])]
Depths = Annotated[list[Span], BeforeValidator(_listed), Field(min_length=1, max_length=64)]


def amount(amounts: Sequence[float], size: int, whole: int = 0) -> int:
    """Returns the count for one size. An amount below 1 is a share of `whole`."""
    value = amounts[size % len(amounts)]
    return value if isinstance(value, int) else max(1, int(Fraction(str(value)) * whole))


def _require_sizes(name: str, values: Sequence[float] | None, sizes: int) -> None:
    if values and len(values) not in (1, sizes):
        raise ValueError(f"{name} needs one value, or one for each of the {sizes} sizes")


def _require_at_most(count: int, limit: int, what: str) -> None:
    if count > limit:
        shown = f"{count:,}" if count < 10**18 else "over 10^18"
        raise ValueError(f"it asks for up to {shown} {what}; the limit is {limit:,}")


class Table(BaseModel):
    # Errors must not quote the input, which may hold factors or a key.
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, hide_input_in_errors=True)


class Recipe(Table):
    """The fields that every kind of recipe has."""

    description: str = ""
    tier: Word = "easy"
    max_steps: Annotated[int, Field(ge=1, le=10**15)] | None = None
    key: str | None = None
    splits: dict[Name, Any]

    @model_validator(mode="after")
    def _check_common(self) -> Self:
        if self.tier not in tiers():
            raise ValueError(f"tier must be one of {', '.join(tiers())}")
        if self.key is not None and tiers()[self.tier].secret:
            raise ValueError(
                f"the key of a {self.tier} recipe comes from --key-file, not from `key`"
            )
        if "train" not in self.splits or len(self.splits) < 2:
            raise ValueError("splits needs `train` and at least one split to score")
        for name in self.splits:
            if name == "eval" or rung(name):
                raise ValueError(f"the split name `{name}` is reserved")
        return self


class SizedSplit(Table):
    sizes: Counts
    rows: Counts


class TaskRecipe(Recipe):
    task: Word
    disguise: bool = False
    splits: dict[Name, SizedSplit]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.task not in TASKS:
            raise ValueError(f"task must be one of {', '.join(TASKS)}, or left out for squaring")
        if self.disguise and not TASKS[self.task].decimal:
            decimal = " and ".join(name for name, task in TASKS.items() if task.decimal)
            raise ValueError(f"of the tasks, only {decimal} take a disguise")
        allowed = TASKS[self.task].sizes
        for name, split in self.splits.items():
            _require_sizes(f"splits.{name}.rows", split.rows, len(split.sizes))
            if any(size not in allowed for size in split.sizes):
                raise ValueError(f"splits.{name}.sizes must be {allowed[0]} to {allowed[-1]}")
            for index, size in enumerate(split.sizes if name != "train" else ()):
                if amount(split.rows, index) >= TASKS[self.task].problems(size):
                    raise ValueError(f"splits.{name}: size {size} has too few problems")
        _require_at_most(self.rows, MAX_ROWS, "rows")
        longest = max(max(split.sizes) for split in self.splits.values())
        prompt, _ = TASKS[self.task].encode(TASKS[self.task].sample(longest, lambda n: n - 1))
        _require_at_most(self.rows * len(prompt), MAX_TOKENS, "tokens")
        return self

    @property
    def rows(self) -> int:
        return sum(amount(s.rows, i) for s in self.splits.values() for i in range(len(s.sizes)))


class Moduli(Table):
    """A named group of moduli: one size for each pair of `factors` or each of `bits`."""

    factors: Annotated[list[Pair], BeforeValidator(_nested), Field(max_length=1000)] = []
    bits: Counts = []
    count: Counts | None = None
    deep: bool = False
    smallest_factor: Annotated[int, Field(ge=2)] | None = None
    new_primes: bool = False
    pairs: Amounts | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.factors) == bool(self.bits) or (self.factors and self.count):
            raise ValueError("give either factors, or bits and perhaps a count")
        if self.factors and self.smallest_factor:
            raise ValueError("smallest_factor goes with bits, not with factors")
        if not 4 <= min(self.sizes) <= max(self.sizes) <= MAX_BITS:
            raise ValueError(f"a modulus must have 4 to {MAX_BITS} bits")
        for index, (p, q) in enumerate(self.factors, 1):
            if p == q or not (gmpy2.is_prime(p) and gmpy2.is_prime(q)):
                raise ValueError(f"pair {index} of factors is not two distinct primes")
        if self.count is None and max(self.bits, default=0) > MAX_LISTED_BITS:
            raise ValueError(f"above {MAX_LISTED_BITS} bits, give a count of moduli")
        _require_sizes("count", self.count, len(self.sizes))
        _require_sizes("pairs", self.pairs, len(self.sizes))
        return self

    @property
    def sizes(self) -> list[int]:
        return self.bits or [(p * q).bit_length() for p, q in self.factors]

    def most(self, amounts: Sequence[float], size: int) -> int:
        """Returns an upper bound on an amount, for use before the moduli are drawn."""
        bits = self.sizes[size]
        count = (
            amount(self.count, size) if self.count else 1 if self.factors else 2**bits // bits**2
        )
        return amount(amounts, size, count * 2**bits)


class Split(Table):
    moduli: Word = "seen"
    x: Annotated[Literal["any", "trained", "unused", "fresh"], BeforeValidator(_lower)] = "any"
    depths: Depths
    rows: Amounts  # for each size and depth
    by_length: bool = False
    training: bool = False  # its rows join those of `train`

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not all(low <= high <= MAX_DEPTH for low, high in self.depths):
            raise ValueError("a depth is 1 to 2^32, and a range is [lowest, highest]")
        if any(one[1] >= next_[0] for one, next_ in pairwise(sorted(self.depths))):
            raise ValueError("a depth could come twice")
        return self


class LadderSplit(Split):
    x: Annotated[Literal["unused", "fresh"], BeforeValidator(_lower)] = "unused"
    depths: Depths = [[2**i, 2**i] for i in range(7)]
    training: Literal[False] = False


class RecurrenceRecipe(Recipe):
    law: str = "square"
    pad: bool = False
    disguise: bool = False
    moduli: dict[Name, Moduli]
    splits: dict[Name, Split]
    ladders: dict[Literal["seen_n", "unseen_n"], LadderSplit] = {}

    @property
    def training(self) -> dict[str, Split]:
        """The splits that are trained on."""
        return {n: split for n, split in self.splits.items() if n == "train" or split.training}

    @property
    def trained_groups(self) -> set[str]:
        return {split.moduli for split in self.training.values()}

    @model_validator(mode="after")
    def _check(self) -> Self:
        Law.parse(fill_ranges(self.law, lambda _: 0))
        law = Law.parse(fill_ranges(self.law, lambda count: count - 1))  # the costliest draw
        for name, split in self.training.items():
            if split.x != "any":
                raise ValueError(f"splits.{name}.x can only be `any`")
        if len(self.training) == len(self.splits):
            raise ValueError("splits needs at least one split to score")
        if self.disguise and not self.pad:
            raise ValueError("a disguise needs pad = true")
        rows = iterations = 0
        for name, split in [*self.splits.items(), *self.ladders.items()]:
            if not (group := self.moduli.get(split.moduli)):
                raise ValueError(f"`{name}` needs a table [moduli.{split.moduli}]")
            trained = split.moduli in self.trained_groups
            if group.new_primes and trained:
                raise ValueError(f"moduli.{split.moduli} is trained on, so it has no new_primes")
            if split.by_length and (split.x == "trained" or (split.x == "any" and group.pairs)):
                raise ValueError(f"`{name}` takes its x from a list, so it cannot be by_length")
            if (split.x == "trained" or split is self.ladders.get("seen_n")) and not trained:
                raise ValueError(f"`{name}` must use the moduli of `train`")
            if split is self.ladders.get("unseen_n") and trained:
                raise ValueError(
                    f'`{name}` needs other moduli than `train`, as in moduli = "unseen"'
                )
            _require_sizes(f"`{name}`: rows", split.rows, len(group.sizes))
            for size, bits in enumerate(group.sizes):
                each = group.most(split.rows, size)
                rows += each * len(split.depths)
                iterations += each * sum(high for _, high in split.depths) * law.cost(bits)
        cells = [(g, size, bits) for g in self.moduli.values() for size, bits in enumerate(g.sizes)]
        _require_at_most(rows, MAX_ROWS, "rows")
        _require_at_most(sum(g.most(g.pairs or [1], i) for g, i, _ in cells), MAX_ROWS, "pairs")
        digits = len(str(2 ** max(bits for _, _, bits in cells)))
        _require_at_most(rows * (2 * digits + 5), MAX_TOKENS, "tokens")
        sampled = sum(amount(g.count or [1], size) * bits for g, size, bits in cells)
        _require_at_most(sampled, MAX_MODULUS_BITS, "bits of moduli")
        if not law.has_shortcut:
            _require_at_most(iterations, MAX_ITERATIONS, "steps of a law that has no shortcut")
        return self
