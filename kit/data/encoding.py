"""Converts text and numbers to tokens and back.

A recurrence's prompt is `N digits X digits T digits`.
"""

import re
import string
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
from pydantic import BaseModel, Field, field_validator

from kit.data.stream import Stream
from kit.rows import Rows, Tokens

DIGITS = "0123456789"
SYMBOLS = DIGITS + string.ascii_lowercase + "ABCDEFGHIJKLMO"
# A character's place is its token: PAD, BOS, N, X, T, ANS, EOS, the digits, and more symbols.
ALPHABET = "\0^NXT=$" + SYMBOLS
VOCAB_SIZE = ALPHABET.index("9") + 1

_CHARACTERS = np.frombuffer(ALPHABET.encode() + b"?", np.uint8)
_TOKENS = np.full(256, 255, np.uint8)  # outside every vocabulary
_TOKENS[_CHARACTERS[:-1]] = range(len(ALPHABET))


class Numerals(BaseModel):
    """One way of writing numbers: which symbol each digit gets, and which end comes first."""

    symbols: str = DIGITS
    reverse: bool = False

    @field_validator("symbols")
    @classmethod
    def _check(cls, symbols: str) -> str:
        if sorted(symbols) != list(DIGITS):
            raise ValueError("must have each digit once")
        return symbols

    @classmethod
    def draw(cls, stream: Stream) -> Self:
        """Draws random numerals in which no digit keeps its own symbol."""
        for attempt in range(2**32):
            symbols = "".join(stream.child(attempt).shuffled(DIGITS))
            if all(map(str.__ne__, symbols, DIGITS)):
                break
        return cls(symbols=symbols, reverse=bool(next(stream.numbers(2))))

    def write(self, numbers: list[int], widths: list[int]) -> list[str]:
        texts = list(map(str.zfill, map(str, numbers), widths))
        return self._convert(texts, DIGITS, self.symbols)

    def rewrite(self, digits: str) -> str:
        return self._convert([digits], DIGITS, self.symbols)[0]

    def read(self, texts: list[str]) -> Iterator[int]:
        return map(int, self._convert(texts, self.symbols, DIGITS))

    def _convert(self, texts: list[str], old: str, new: str) -> list[str]:
        if old == new and not self.reverse:
            return texts
        joined = " ".join(texts).translate(str.maketrans(old, new))
        return joined[::-1].split(" ")[::-1] if self.reverse else joined.split(" ")


class Disguise(BaseModel):
    """The numerals in which N and x are written.

    The answer uses x's numerals, so that one step's output is a valid input for the next.
    """

    n: Numerals = Field(default_factory=Numerals)
    x: Numerals = Field(default_factory=Numerals)

    @classmethod
    def draw(cls, stream: Stream) -> Self:
        return cls(n=Numerals.draw(stream.child("n")), x=Numerals.draw(stream.child("x")))

    def rewrite(self, prompt: str, answer: str) -> tuple[str, str]:
        """Disguises a task's plain text: the numbers that follow N and X, and the answer."""

        def field(match: re.Match[str]) -> str:
            return match[1] + (self.n if match[1] == "N" else self.x).rewrite(match[2])

        return re.sub("([NX])([0-9]+)", field, prompt), self.x.rewrite(answer)

    def encode(self, ns: list[int], xs: list[int], depth: int, ys: list[int], pad: bool) -> Rows:
        moduli = self.n.write(ns, [0] * len(ns))
        widths = list(map(len, moduli)) if pad else [0] * len(ns)
        prompts = list(map(f"N{{}}X{{}}T{depth}".format, moduli, self.x.write(xs, widths)))
        return Rows(to_tokens(prompts), to_tokens(self.x.write(ys, widths)))

    def decode(self, rows: Rows) -> list[tuple[int, int, int, int]]:
        """Returns N, x, T and the answer of each row.

        Raises ValueError on any other kind of row.
        """
        prompts = to_texts(rows.prompts)
        fields = [text.replace("X", "T").split("T") for text in prompts]
        if not all(t[0] == "N" and t.find("X") < t.find("T") and "X" in t for t in prompts):
            raise ValueError("not a prompt of N, x and T")
        ns, xs, depths = map(list, zip(*fields, strict=True))
        columns = self.n.read([n[1:] for n in ns]), self.x.read(xs), map(int, depths)
        return list(zip(*columns, self.x.read(to_texts(rows.answers)), strict=True))


def to_tokens(texts: Sequence[str]) -> Tokens:
    characters = np.array(texts, dtype="S").view(np.uint8).reshape(len(texts), -1)
    return Tokens(_TOKENS[characters], np.count_nonzero(characters, axis=1).astype(np.int16))


def to_texts(tokens: Tokens) -> list[str]:
    """Converts tokens to text. A token outside the alphabet becomes `?`."""
    ids = np.where(tokens.mask(), tokens.ids, 0).astype(np.uint16)
    characters = np.take(_CHARACTERS, ids, mode="clip")
    return list(characters.view(f"S{tokens.width}").ravel().astype(str).tolist())
