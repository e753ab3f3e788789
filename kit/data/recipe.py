"""Recipes: the TOML files that define tiers and datasets. docs/datasets.md is the reference."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Annotated, Literal, Self

import gmpy2
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from kit import paths
from kit.data.dataset import rung
from kit.errors import UsageError, explain

MAX_RECIPE_BYTES = 64 * 1024
MAX_ROWS = 20_000_000
MAX_BITS = 2048
MAX_LISTED_BITS = 24  # up to here every modulus of a size can be listed

Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,39}$")]
Positive = Annotated[int, Field(ge=1)]
Depths = Annotated[list[Annotated[int, Field(ge=1, le=2**32)]], Field(min_length=1, max_length=64)]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


class Tier(Table):
    seconds: float


class Moduli(Table):
    """A named group of moduli: one size for each pair of `factors` or each of `bits`."""

    factors: list[Annotated[list[Positive], Field(min_length=2, max_length=2)]] = []
    bits: list[Annotated[int, Field(ge=6, le=MAX_BITS)]] = []
    count: Annotated[int, Field(ge=1, le=10_000)] | None = None
    pairs: Positive | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.factors) == bool(self.bits):
            raise ValueError("give either factors or bits")
        for p, q in self.factors:
            if (p * q).bit_length() > MAX_BITS:
                raise ValueError(f"a modulus may have {MAX_BITS} bits at most")
            if p == q or not (gmpy2.is_prime(p) and gmpy2.is_prime(q)):
                raise ValueError(f"{p} and {q} are not two distinct primes")
        if self.count is None and max(self.bits, default=0) > MAX_LISTED_BITS:
            raise ValueError(f"above {MAX_LISTED_BITS} bits, give a count of moduli")
        return self

    @property
    def sizes(self) -> int:
        return len(self.factors or self.bits)


class Split(Table):
    moduli: Name = "seen"
    x: Literal["any", "trained", "unused", "fresh"] = "any"
    depths: Depths
    rows: Positive  # for each size and depth

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(set(self.depths)) < len(self.depths):
            raise ValueError("a depth is listed twice")
        return self


class Ladder(Split):
    x: Literal["unused", "fresh"] = "unused"
    depths: Depths = [1, 2, 4, 8, 16, 32, 64]


class Recipe(Table):
    description: str = ""
    tier: str = "easy"
    max_steps: Positive | None = None
    key: str = "public"
    pad: bool = False
    moduli: dict[Name, Moduli]
    splits: dict[Name, Split]
    ladders: dict[Literal["seen_n", "unseen_n"], Ladder] = {}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.tier not in tiers():
            raise ValueError(f"tier must be one of {', '.join(tiers())}")
        if "train" not in self.splits or len(self.splits) < 2:
            raise ValueError("splits needs `train` and at least one split to score")
        if self.splits["train"].x != "any":
            raise ValueError("splits.train.x can only be `any`")
        for name, split in [*self.splits.items(), *self.ladders.items()]:
            if name == "eval" or rung(name):
                raise ValueError(f"the split name `{name}` is reserved")
            if split.moduli not in self.moduli:
                raise ValueError(f"`{name}` needs a table [moduli.{split.moduli}]")
        if self.rows > MAX_ROWS:
            raise ValueError(f"it makes {self.rows:,} rows; the limit is {MAX_ROWS:,}")
        return self

    def rows_in(self, split: Split) -> int:
        return split.rows * len(split.depths) * self.moduli[split.moduli].sizes

    @property
    def rows(self) -> int:
        return sum(map(self.rows_in, [*self.splits.values(), *self.ladders.values()]))


@cache
def tiers() -> dict[str, Tier]:
    tables = tomllib.loads((paths.RECIPES / "_tiers.toml").read_text("utf-8"))
    return {name: Tier.model_validate(table) for name, table in tables.items()}


def read_recipe(path: Path) -> Recipe:
    if path.stat().st_size > MAX_RECIPE_BYTES:
        raise UsageError(f"{path}: a recipe may be {MAX_RECIPE_BYTES // 1024} KiB at most")
    try:
        return Recipe.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
    except ValidationError as error:
        raise UsageError(f"{path}: {explain(error)}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: not valid TOML: {error}") from None
