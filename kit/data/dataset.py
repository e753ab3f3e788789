"""A dataset in memory. Splits carry the official folder format's names, which give their roles."""

import hashlib
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel

from kit.rows import Array, Rows

LADDER_PREFIXES = {"seen_n": "depth_t_", "unseen_n": "depth_ood_n_t_"}


class Info(BaseModel):
    vocab_size: int
    max_seq_len: int
    seconds: float
    max_steps: int | None = None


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
