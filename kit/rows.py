"""Prompts and answers as compact arrays, as the cache, the judge and the runner hold them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
MAX_LENGTH = 2**15 - 1
CHUNK_ROWS = 20_000  # as Python lists, rows take tens of times the memory


def join_padded(parts: Sequence[Array]) -> Array:
    """Stacks rows of different widths, padding the narrower with zeros."""
    width = max(part.shape[1] for part in parts)
    return np.concatenate(
        [p if p.shape[1] == width else np.pad(p, ((0, 0), (0, width - p.shape[1]))) for p in parts]
    )


@dataclass(frozen=True)
class Tokens:
    """Sequences of different lengths, right-padded with zeros."""

    ids: Array  # [rows, width], unsigned
    lengths: Array  # [rows], int16

    @classmethod
    def from_lists(cls, sequences: Sequence[Sequence[int]]) -> Self:
        lengths = np.fromiter(map(len, sequences), np.int16)
        flat = np.fromiter(chain.from_iterable(sequences), np.int64)
        tokens = cls(
            np.zeros((len(lengths), lengths.max()), np.min_scalar_type(flat.max())), lengths
        )
        tokens.ids[tokens.mask()] = flat
        return tokens

    @classmethod
    def join(cls, parts: Sequence["Tokens"]) -> Self:
        ids = join_padded([part.ids for part in parts])
        return cls(ids, np.concatenate([part.lengths for part in parts]))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], name: str) -> Self:
        return cls(arrays[f"{name}.ids"], arrays[f"{name}.lengths"])

    def arrays(self, name: str) -> dict[str, Array]:
        return {f"{name}.ids": self.ids, f"{name}.lengths": self.lengths}

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: Array | slice) -> "Tokens":
        return Tokens(self.ids[index], self.lengths[index])

    @property
    def width(self) -> int:
        return int(self.ids.shape[1])

    def mask(self) -> Array:
        return np.arange(self.width) < self.lengths[:, None]

    def to_lists(self) -> list[list[int]]:
        return [row[:n] for row, n in zip(self.ids.tolist(), self.lengths.tolist(), strict=True)]

    def to_bytes(self) -> list[bytes]:
        """Returns each sequence as a hashable value that is independent of padding and dtype."""
        ids = self.ids.astype("<u2")
        return [row[:n].tobytes() for row, n in zip(ids, self.lengths.tolist(), strict=True)]


@dataclass(frozen=True)
class Rows:
    prompts: Tokens
    answers: Tokens

    @classmethod
    def join(cls, parts: Sequence["Rows"]) -> Self:
        return cls(Tokens.join([p.prompts for p in parts]), Tokens.join([p.answers for p in parts]))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], name: str) -> Self:
        return cls(
            *(Tokens.from_arrays(arrays, f"{name}.{part}") for part in ("prompts", "answers"))
        )

    def arrays(self, name: str) -> dict[str, Array]:
        return self.prompts.arrays(f"{name}.prompts") | self.answers.arrays(f"{name}.answers")

    def __len__(self) -> int:
        return len(self.prompts)

    def __getitem__(self, index: Array | slice) -> "Rows":
        return Rows(self.prompts[index], self.answers[index])

    def spread(self, count: int) -> "Rows":
        """Returns at most `count` evenly spaced rows, so that each size and depth has its share."""
        return self[np.linspace(0, len(self) - 1, min(count, len(self))).round().astype(np.int64)]

    def chunks(self) -> Iterator["Rows"]:
        return (self[start : start + CHUNK_ROWS] for start in range(0, len(self), CHUNK_ROWS))

    def answer_positions(self) -> Array:
        """Returns the prompt position at which each answer token is read, or -1 for padding.

        An answer of k tokens is read from the last k positions of its prompt.
        """
        first = self.prompts.lengths - self.answers.lengths
        positions: Array = first[:, None] + np.arange(self.answers.width, dtype=np.int16)
        return np.where(self.answers.mask(), positions, -1)
