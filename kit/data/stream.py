"""Random numbers that depend only on a key and on labels that name their purpose.

They come from SHAKE-256, so a dataset is the same on every platform and library version, and
changing one split of a recipe does not reshuffle the numbers of another.
"""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, count

import numpy as np

_BLOCK_BYTES = 8192
_WORD = 2**44 - 1  # the largest bound that one 64-bit number serves


class Stream:
    def __init__(self, *path: str | int) -> None:
        self._path = path

    def child(self, *path: str | int) -> "Stream":
        """Returns an independent stream. Changing its labels changes the rows of datasets."""
        return Stream(*self._path, *path)

    def numbers(self, bound: int) -> Iterator[int]:
        """Returns endless integers in `range(bound)`, biased by under one part in a million."""
        size = 8 * -(-(bound.bit_length() + 20) // 64)

        def block(index: int) -> list[int]:
            seed = json.dumps([*self._path, index]).encode()
            data = hashlib.shake_256(seed).digest(size * -(-_BLOCK_BYTES // size))
            if size == 8:
                return list((np.frombuffer(data, "<u8") % np.uint64(bound)).tolist())
            pieces = (data[i : i + size] for i in range(0, len(data), size))
            return [int.from_bytes(piece, "little") % bound for piece in pieces]

        return chain.from_iterable(map(block, count()))

    def below(self) -> Callable[[int], int]:
        """Returns a function that draws from `range(bound)`, for a bound that keeps changing."""
        words = self.numbers(_WORD)

        def below(bound: int) -> int:
            number = next(words)
            for _ in range((bound.bit_length() + 19) // 44):
                number = number * _WORD + next(words)
            return number % bound

        return below

    def shuffled[T](self, items: Sequence[T]) -> Iterator[T]:
        """Yields the items in random order, by a lazy Fisher-Yates shuffle."""
        left = list(items)
        for number in self.numbers(_WORD):
            if not left:
                return
            index = number % len(left)
            left[index], left[-1] = left[-1], left[index]
            yield left.pop()
