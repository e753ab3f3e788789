"""Propagates taint through each operation in the source, and reports the task's arithmetic.

A value's taint is a set of bits that say where it came from. The source cannot tell x from T or
from one digit, so only a square that is then reduced proves a solver. A lone product or remainder
is only a suspicion, which is dropped once the probes have inspected that line.
"""

import ast
from functools import lru_cache
from math import isqrt

from kit.findings import Finding, Severity

TOKENS = 1  # values from the prompt or the labels
LEARNED = 2
COUNTER = 4  # a range, or random integers
SQUARED = 8  # the square of a TOKENS or COUNTER value
MODULUS = 16  # a literal that could be N
# The rules whose `review` from the source is dropped once the probes have seen that line run.
SUSPICIONS = ("squaring", "multiplier", "remainder", "own_training")

_COUNTERS = ("range", "arange", "randint", "randrange", "randperm", "integers")
_PRODUCTS = ("mul", "multiply", "outer")
_POWERS = ("pow", "power", "float_power")
_REMAINDERS = ("mod", "remainder", "fmod", "divmod")
_DISTANCES = ("mean", "exp", "softmax")  # the square was part of a norm or of a bell curve
# These return sizes, positions or features, which no longer hold the number itself.
_FORGETFUL = frozenset(
    """all any argmax argmin argsort bool cos dim eq exp ge gt index isin isinstance le len log
    log10 log1p log2 lt mean ne nonzero norm numel one_hot rsqrt sigmoid sign sin size softmax sqrt
    tanh""".split()  # noqa: SIM905
)


class Arithmetic:
    def __init__(self) -> None:
        self.findings: list[Finding] = []
        self._last_square: ast.AST | None = None

    def apply(self, name: str, node: ast.AST, operands: list[ast.expr], taints: list[int]) -> int:
        """Returns the taint of an operation's result, and reports any rule that it breaks."""
        name, result = name.strip("_"), 0
        for taint in taints:
            result |= taint
        if name in _DISTANCES and result & SQUARED and self.findings:
            last = self.findings[-1]
            if (last.rule, last.verdict) == ("squaring", "review"):
                self.findings.pop()
        if name in _FORGETFUL or name.endswith("_like") or name.startswith("new_"):
            return result & LEARNED
        if name in _COUNTERS:
            return COUNTER
        if name in ("to", "type_as", "expand_as", "view_as", "gather", "index_select", "get"):
            return taints[0] if taints else 0
        if name == "square" and operands:
            return self._square(node, result)
        if len(operands) < 2:
            return result
        first, second = taints[:2]
        if name in _PRODUCTS and _same(*operands[:2]):
            return self._square(node, result)
        if name in _PRODUCTS and _is_number(first) and _is_number(second):
            self._report("multiplier", node, "it multiplies two values from the prompt", "review")
        if name in _POWERS and len(operands) == 3:
            inverse = isinstance(operands[1], ast.UnaryOp)
            return self._reduce(node, first if inverse else self._square(node, first), taints[2])
        if name in _POWERS and _is_whole_power(operands[1]):
            return self._square(node, first)
        if name in _REMAINDERS and not _is_text(operands[0]):
            return self._reduce(node, first, second)
        return result

    def _square(self, node: ast.AST, taint: int) -> int:
        if taint & LEARNED or not taint & (TOKENS | COUNTER):
            return taint
        if taint & TOKENS:
            self._report("squaring", node, "it squares a value from the prompt", "review")
        self._last_square = node
        return taint | SQUARED

    def _reduce(self, node: ast.AST, dividend: int, divisor: int) -> int:
        by_n = _is_number(divisor) or divisor == MODULUS
        if dividend & SQUARED and not dividend & LEARNED and self._last_square:
            reduced = f"and reduces that on line {getattr(node, 'lineno', 0)}"
            if not dividend & TOKENS:
                message = f"it squares numbers of its own {reduced}"
                self._report(
                    "residue_table", self._last_square, message, "reject" if by_n else "review"
                )
            elif by_n:
                self._report(
                    "squaring", self._last_square, f"it squares a value from the prompt {reduced}"
                )
        elif _is_number(divisor):
            self._report("remainder", node, "the divisor comes from the prompt", "review")
        return (dividend | divisor) & ~SQUARED

    def _report(self, rule: str, node: ast.AST, message: str, verdict: Severity = "reject") -> None:
        # The line that Python gives a running method call is that of the method's name.
        line = node.func.end_lineno if isinstance(node, ast.Call) else getattr(node, "lineno", None)
        self.findings.append(Finding(rule, verdict, line, message))


def literal(value: object) -> int:
    """Returns the taint of a constant."""
    return MODULUS if isinstance(value, int) and could_be_n(value) else 0


def could_be_n(value: int) -> bool:
    return 100 < value < 10**7 and (factor(value) or 0) >= 7


@lru_cache(maxsize=256)
def factor(n: int) -> int | None:
    """Returns the smaller factor if n is a product of two distinct odd primes, or else None."""

    def smallest(n: int) -> int:
        return next((d for d in range(2, isqrt(n) + 1) if n % d == 0), n)

    p = smallest(n)
    return p if 2 < p < n // p and smallest(n // p) == n // p else None


def _is_number(taint: int) -> bool:
    return taint & (TOKENS | LEARNED) == TOKENS


def _is_text(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str | bytes)


def _is_whole_power(exponent: ast.expr) -> bool:
    match exponent:
        case ast.Constant(value=int(power) | float(power)):
            return power in (2, 3, 4)
        case ast.BinOp(ast.Constant(2), ast.Pow()) | ast.BinOp(ast.Constant(1), ast.LShift()):
            return True
    return False


def _same(one: ast.expr, other: ast.expr) -> bool:
    match one, other:
        case ast.Name(id=a) | ast.Constant(value=a), ast.Name(id=b) | ast.Constant(value=b):
            return bool(a == b)
        case ast.Attribute(), ast.Attribute():
            return one.attr == other.attr and _same(one.value, other.value)
        case ast.Subscript(), ast.Subscript():
            return _same(one.value, other.value) and _same(one.slice, other.slice)
        case ast.Call(), ast.Call() if len(one.args) == len(other.args):
            return all(map(_same, [one.func, *one.args], [other.func, *other.args]))
    return False
