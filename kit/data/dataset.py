"""A dataset in memory. Splits carry the official folder format's names, which give their roles."""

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
    """Only the first two and `max_steps` are ever told to a sandbox."""

    vocab_size: int = Field(ge=1, le=MAX_LENGTH)
    max_seq_len: int = Field(ge=1, le=MAX_LENGTH)
    max_steps: int | None = Field(None, ge=1, le=10**15)
    tier: str = "easy"
    task: str | None = None  # None: a recurrence, written as the next two say
    law: str = "square"
    disguise: Disguise = Field(default_factory=Disguise, repr=False)

    @model_validator(mode="after")
    def _check(self) -> Self:
        Law.parse(self.law)
        if self.tier not in tiers() or self.task not in (None, *TASKS):
            raise ValueError("this version of the kit does not know its tier or task")
        return self


def rung(split: str) -> tuple[str, int] | None:
    """The ladder and depth that a split's name stands for, if any."""
    for ladder, prefix in LADDER_PREFIXES.items():
        if match := re.fullmatch(prefix + "([0-9]+)", split):
            return ladder, int(match[1])
    return None


@dataclass(frozen=True)
class Dataset:
    name: str
    info: Info
    splits: dict[str, Rows]
    folder: Path | None = None  # where its answers lie, if not under KIT_HOME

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
        """Those of `prompts`, as `Tokens.to_bytes` gives them, that the training rows have."""
        chunks = self.train.chunks()
        return {
            prompt for rows in chunks for prompt in rows.prompts.to_bytes() if prompt in prompts
        }

    def arrays(self) -> dict[str, Array]:
        return {k: a for name, rows in self.splits.items() for k, a in rows.arrays(name).items()}

    @cached_property
    def digest(self) -> str:
        """Of the rows alone: equal digests mean equal questions and answers."""
        digest = hashlib.sha256()
        for name, array in sorted(self.arrays().items()):
            digest.update(f"{name} {array.dtype.name} {array.shape}".encode())
            digest.update(array.data)
        return digest.hexdigest()
