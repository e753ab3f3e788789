"""Tasks other than the recurrence. Each is a plug-in: sample, encode, judge an answer.

To add one, subclass `Task`, name it in `TASKS`, and write a recipe with `task = "NAME"`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache
from itertools import permutations
from typing import Any

from kit.data.encoding import ANS, BOS, EOS, VOCAB_SIZE, ZERO, N, X

Below = Callable[[int], int]  # a random int from 0 up to, not including, its argument
Encoded = tuple[list[int], list[int]]


class Task(ABC):
    vocab_size = VOCAB_SIZE
    sizes = range(1, 601)
    many_answers = False  # if so, `judge` is asked about every row

    @abstractmethod
    def sample(self, size: int, below: Below) -> Any:
        """One random problem."""

    @abstractmethod
    def encode(self, problem: Any) -> Encoded:
        """The prompt's tokens, and those of a right answer, which must be fewer."""

    def judge(self, prompt: list[int], answer: list[int], given: list[int]) -> bool:
        return given == answer


def _ask(question: list[int], answer: Sequence[int], slots: int) -> Encoded:
    """The question, ANS, and blank slots for the answer. Their number never gives it away."""
    return [*question, ANS, *[EOS] * slots], [*_symbols(answer), *[EOS] * (slots - len(answer))]


def _symbols(values: Sequence[int]) -> list[int]:
    return [ZERO + value for value in values]


def _digits(number: int, width: int, base: str = "b") -> list[int]:
    return list(map(int, format(number, f"0{width}{base}")))


class _Bits(Task):
    def sample(self, size: int, below: Below) -> list[int]:
        return _digits(below(2**size), size)


class Parity(_Bits):
    def encode(self, problem: list[int]) -> Encoded:
        return _ask(_symbols(problem), [sum(problem) % 2], 1)


class Copy(_Bits):
    def encode(self, problem: list[int]) -> Encoded:
        return _ask(_symbols(problem), problem, len(problem))


class BinarySum(_Bits):
    def encode(self, problem: list[int]) -> Encoded:
        width = len(problem).bit_length()
        return _ask(_symbols(problem), _digits(sum(problem), width)[::-1], width)


class Addition(Task):
    def sample(self, size: int, below: Below) -> tuple[int, int, int]:
        return size, below(2**size), below(2**size)

    def encode(self, problem: tuple[int, int, int]) -> Encoded:
        size, a, b = problem
        question = [*_symbols(_digits(a, size)), X, *_symbols(_digits(b, size))]
        return _ask(question, _digits(a + b, size + 1), size + 1)


class Multiplication(Task):
    def sample(self, size: int, below: Below) -> tuple[int, int, int, int]:
        short = 1 + below(2)
        return short, size, below(2**short), below(2**size)

    def encode(self, problem: tuple[int, int, int, int]) -> Encoded:
        short, size, a, b = problem
        question = [*_symbols(_digits(a, short)), X, *_symbols(_digits(b, size))]
        return _ask(question, _digits(a * b, short + size)[::-1], short + size)


class UniqueSet(Task):
    vocab_size = ZERO + 50

    def sample(self, size: int, below: Below) -> list[int]:
        return [below(50) for _ in range(size)]

    def encode(self, problem: list[int]) -> Encoded:
        return _ask(_symbols(problem), list(dict.fromkeys(problem)), len(problem))


class Multiply(Task):
    """The first half of a squaring step: the product of two numbers of `size` decimal digits."""

    def sample(self, size: int, below: Below) -> tuple[int, int, int]:
        return size, below(10**size), below(10**size)

    def encode(self, problem: tuple[int, int, int]) -> Encoded:
        size, a, b = problem
        prompt = [X, *_symbols(_digits(a, size, "d")), X, *_symbols(_digits(b, size, "d"))]
        return prompt, _symbols(_digits(a * b, 2 * size, "d"))


class Reduce(Task):
    """The second half: a number below N² mod N, where N has `size` decimal digits."""

    def sample(self, size: int, below: Below) -> tuple[int, int, int]:
        n = 10 ** (size - 1) + below(9 * 10 ** (size - 1))
        return size, n, below(n * n)

    def encode(self, problem: tuple[int, int, int]) -> Encoded:
        size, n, y = problem
        prompt = [N, *_symbols(_digits(n, size, "d")), X, *_symbols(_digits(y, 2 * size, "d"))]
        return prompt, _symbols(_digits(y % n, size, "d"))


class Queens(Task):
    """An 8 by 8 board with `size` queens removed. Each square is answered at its own position."""

    sizes = range(1, 8)
    many_answers = True

    def sample(self, size: int, below: Below) -> tuple[tuple[int, ...], list[int]]:
        rows = list(range(8))
        for _ in range(size):
            rows.pop(below(len(rows)))
        return _solutions()[below(len(_solutions()))], rows

    def encode(self, problem: tuple[tuple[int, ...], list[int]]) -> Encoded:
        columns, kept = problem
        return [BOS, *_board(columns, kept)], _board(columns, range(8))

    def judge(self, prompt: list[int], answer: list[int], given: list[int]) -> bool:
        keeps = all(g == ZERO + 1 for p, g in zip(prompt[1:], given, strict=False) if p == ZERO + 1)
        return keeps and tuple(given) in _full_boards()


def _board(columns: Sequence[int], rows: Sequence[int]) -> list[int]:
    board = [ZERO] * 64
    for row in rows:
        board[8 * row + columns[row]] = ZERO + 1
    return board


@cache
def _solutions() -> list[tuple[int, ...]]:
    def apart(columns: tuple[int, ...], slope: int) -> bool:
        return len({column + slope * row for row, column in enumerate(columns)}) == 8

    return [
        columns for columns in permutations(range(8)) if apart(columns, 1) and apart(columns, -1)
    ]


@cache
def _full_boards() -> set[tuple[int, ...]]:
    return {tuple(_board(columns, range(8))) for columns in _solutions()}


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
