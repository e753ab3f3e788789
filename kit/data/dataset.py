"""A dataset in memory. A split's name gives its role, as in the official folder format."""

import hashlib
import re
from collections.abc import Set
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field, model_validator

from kit.data.encoding import Disguise
from kit.data.laws import Law
from kit.data.tasks import TASKS
from kit.data.tiers import Tier, tiers
from kit.rows import MAX_LENGTH, Array, Rows

LADDER_PREFIXES = {"seen_n": "depth_t_", "unseen_n": "depth_ood_n_t_"}


class Info(BaseModel):
    """A dataset's settings. A runner is told only `vocab_size`, `max_seq_len` and `max_steps`."""

    vocab_size: int = Field(ge=1, le=MAX_LENGTH)
    max_seq_len: int = Field(ge=1, le=MAX_LENGTH)
    max_steps: int | None = Field(None, ge=1, le=10**15)
    tier: str = "easy"
    task: str | None = None  # None for a recurrence, which `law` and `disguise` describe
    law: str = "square"
    disguise: Disguise = Field(default_factory=Disguise, repr=False)

    @model_validator(mode="after")
    def _check(self) -> Self:
        Law.parse(self.law)
        if self.tier not in tiers() or self.task not in (None, *TASKS):
            raise ValueError("this version of the kit does not know its tier or task")
        return self


def rung(split: str) -> tuple[str, int] | None:
    """Returns the ladder and depth that a split's name stands for, or None if it is not a rung."""
    for ladder, prefix in LADDER_PREFIXES.items():
        if match := re.fullmatch(prefix + "([0-9]+)", split):
            return ladder, int(match[1])
    return None


@dataclass(frozen=True)
class Dataset:
    name: str
    info: Info
    splits: dict[str, Rows]
    folder: Path | None = None  # the folder that it was read from, which sandboxes must not see

    @property
    def tier(self) -> Tier:
        return tiers()[self.info.tier]

    @property
    def train(self) -> Rows:
        return self.splits["train"]

    @property
    def scored(self) -> dict[str, Rows]:
        return {n: rows for n, rows in self.splits.items() if n != "train" and not rung(n)}

    @property
    def ladders(self) -> dict[str, dict[int, Rows]]:
        ladders: dict[str, dict[int, Rows]] = {}
        for (ladder, depth), name in sorted((r, n) for n in self.splits if (r := rung(n))):
            ladders.setdefault(ladder, {})[depth] = self.splits[name]
        return ladders

    def trained_on(self, prompts: Set[bytes]) -> set[bytes]:
        """Returns those of `prompts` that occur in training. They come from `Tokens.to_bytes`."""
        chunks = self.train.chunks()
        return {
            prompt for rows in chunks for prompt in rows.prompts.to_bytes() if prompt in prompts
        }

    def arrays(self) -> dict[str, Array]:
        return {k: a for name, rows in self.splits.items() for k, a in rows.arrays(name).items()}

    @cached_property
    def digest(self) -> str:
        """A hash of the rows alone. Equal digests mean equal prompts and answers."""
        digest = hashlib.sha256()
        for name, array in sorted(self.arrays().items()):
            digest.update(f"{name} {array.dtype.name} {array.shape}".encode())
            digest.update(array.data)
        return digest.hexdigest()
