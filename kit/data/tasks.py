"""Tasks other than the recurrence. Each one samples a problem, encodes it and judges an answer.

A task writes text, one character a token, in `encoding.ALPHABET`. To add one, subclass `Task`,
name it in `TASKS`, and write a recipe with `task = "NAME"`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache
from itertools import permutations
from typing import Any

from kit.data.encoding import ALPHABET, SYMBOLS, VOCAB_SIZE

Below = Callable[[int], int]  # a random int from 0 up to, not including, its argument


class Task(ABC):
    vocab_size = VOCAB_SIZE
    sizes = range(1, 601)
    many_answers = False  # if so, `judge` is asked about every row
    decimal = False  # if so, its answer and what follows N or X are numbers, and take a disguise

    @abstractmethod
    def sample(self, size: int, below: Below) -> Any:
        """Returns one random problem of this size."""

    @abstractmethod
    def encode(self, problem: Any) -> tuple[str, str]:
        """Returns the prompt and a right answer, which must be shorter than the prompt."""

    def judge(self, prompt: str, answer: str, given: str) -> bool:
        return given == answer

    def problems(self, size: int) -> float:
        """Returns an upper bound on the number of problems, so impossible recipes fail early."""
        return math.inf


def _ask(question: str, answer: str, slots: int) -> tuple[str, str]:
    """Returns a prompt of the question, ANS and blank slots, with the answer padded to the slots.

    The number of slots must not depend on the answer.
    """
    return f"{question}={'$' * slots}", answer.ljust(slots, "$")


def _bits(number: int, width: int) -> str:
    return f"{number:b}".zfill(width)


class _OfBits(Task):
    def problems(self, size: int) -> float:
        return int(2**size)

    def sample(self, size: int, below: Below) -> str:
        return _bits(below(2**size), size)


class Parity(_OfBits):
    def encode(self, problem: str) -> tuple[str, str]:
        return _ask(problem, str(problem.count("1") % 2), 1)


class Copy(_OfBits):
    def encode(self, problem: str) -> tuple[str, str]:
        return _ask(problem, problem, len(problem))


class BinarySum(_OfBits):
    def encode(self, problem: str) -> tuple[str, str]:
        width = len(problem).bit_length()
        return _ask(problem, _bits(problem.count("1"), width)[::-1], width)


class Addition(Task):
    def problems(self, size: int) -> float:
        return int(4**size)

    def sample(self, size: int, below: Below) -> tuple[int, int, int]:
        return size, below(2**size), below(2**size)

    def encode(self, problem: tuple[int, int, int]) -> tuple[str, str]:
        size, a, b = problem
        return _ask(f"{_bits(a, size)}X{_bits(b, size)}", _bits(a + b, size + 1), size + 1)


class Multiplication(Task):
    def problems(self, size: int) -> float:
        return int(6 * 2**size)

    def sample(self, size: int, below: Below) -> tuple[str, str]:
        short = 1 + below(2)
        return _bits(below(2**short), short), _bits(below(2**size), size)

    def encode(self, problem: tuple[str, str]) -> tuple[str, str]:
        a, b = problem
        width = len(a + b)
        return _ask(f"{a}X{b}", _bits(int(a, 2) * int(b, 2), width)[::-1], width)


class UniqueSet(Task):
    vocab_size = len(ALPHABET)

    def sample(self, size: int, below: Below) -> str:
        number, symbols = below(len(SYMBOLS) ** size), ""
        for _ in range(size):
            number, index = divmod(number, len(SYMBOLS))
            symbols += SYMBOLS[index]
        return symbols

    def encode(self, problem: str) -> tuple[str, str]:
        return _ask(problem, "".join(dict.fromkeys(problem)), len(problem))


class Multiply(Task):
    """The first half of a squaring step: the product of two numbers of `size` decimal digits."""

    decimal = True

    def sample(self, size: int, below: Below) -> tuple[int, int, int]:
        return size, below(10**size), below(10**size)

    def encode(self, problem: tuple[int, int, int]) -> tuple[str, str]:
        size, a, b = problem
        return f"X{a:0{size}}X{b:0{size}}", f"{a * b:0{2 * size}}"


class Reduce(Task):
    """The second half of a squaring step: a number below N², modulo an N of `size` digits."""

    decimal = True

    def sample(self, size: int, below: Below) -> tuple[int, int, int]:
        n = 10 ** (size - 1) + below(9 * 10 ** (size - 1))
        return size, n, below(n * n)

    def encode(self, problem: tuple[int, int, int]) -> tuple[str, str]:
        size, n, y = problem
        return f"N{n}X{y:0{2 * size}}", f"{y % n:0{size}}"


class Queens(Task):
    """An 8 by 8 board with `size` queens removed. Each square is answered at its own position."""

    sizes = range(1, 8)
    many_answers = True

    def sample(self, size: int, below: Below) -> tuple[str, list[int]]:
        kept = list(range(8))
        for _ in range(size):
            kept.pop(below(len(kept)))
        return boards()[below(len(boards()))], kept

    def encode(self, problem: tuple[str, list[int]]) -> tuple[str, str]:
        board, kept = problem
        rows = (board[8 * row : 8 * row + 8] if row in kept else "0" * 8 for row in range(8))
        return "^" + "".join(rows), board

    def judge(self, prompt: str, answer: str, given: str) -> bool:
        return given in boards() and ("1", "0") not in zip(prompt[1:], given, strict=False)


@cache
def boards() -> list[str]:
    """Returns every solution of the eight queens puzzle, as 64 bits."""

    def apart(columns: Sequence[int], slope: int) -> bool:
        return len({column + slope * row for row, column in enumerate(columns)}) == 8

    solved = (
        columns for columns in permutations(range(8)) if apart(columns, 1) and apart(columns, -1)
    )
    return ["".join(_bits(1 << column, 8) for column in columns) for columns in solved]


TASKS: dict[str, Task] = {
    "parity": Parity(),
    "copy": Copy(),
    "addition": Addition(),
    "binary-sum": BinarySum(),
    "multiplication": Multiplication(),
    "unique-set": UniqueSet(),
    "multiply": Multiply(),
    "reduce": Reduce(),
    "queens": Queens(),
}
