"""Limits the amount of literal data in a file.

One budget covers the whole file, so splitting or encoding a table gains nothing. The unit is about
one entry of a table. The things that settings are made of cost little or nothing: small numbers on
their own, words, and text that is only shown to a person.
"""

import ast
import re
from collections import defaultdict

from kit.checks.source import children, walk
from kit.findings import Finding

BUDGET = 256
SMALL = 16
SHORT_DISPLAY = 4  # a shape or a permutation of axes
FREE_BITS = 64
FREE_NAME = 64
WORD = 0.25

_DISPLAYS = (ast.List, ast.Tuple, ast.Set, ast.Dict)
_NAMES = {ast.Name: "id", ast.Attribute: "attr", ast.keyword: "arg"}
_NAMES |= dict.fromkeys((ast.FunctionDef, ast.ClassDef), "name")
_SHOWING = ("print", "warn", "warning", "info", "debug", "error", "einsum", "rearrange")
_PARTS = re.compile(r"[A-Z]?[a-z]{1,14}(?![a-z])|[A-Z]{1,10}(?![A-Z])|[0-9]{1,3}|[^\W_]")
_SYMBOLS = re.compile(r"[\W_]{4,}|[^ -~\w\n]")


def check_literals(tree: ast.Module) -> list[Finding]:
    costs = costs_by_line(tree)
    if (total := sum(costs.values())) <= BUDGET:
        return []
    line = max(costs, key=costs.__getitem__)
    message = (
        f"the file holds about {total:,.0f} values, {costs[line]:,.0f} of them in this "
        f"statement; the budget is {BUDGET}"
    )
    return [Finding("literal_data", "reject", line, message)]


def costs_by_line(tree: ast.Module) -> dict[int, float]:
    """Returns the cost of each statement's literals, keyed by the statement's first line."""
    costs: dict[int, float] = defaultdict(float)
    documentation: dict[int, float] = {}
    seen: set[object] = set()
    pending: list[tuple[list[ast.AST], int, bool]] = [(children(tree), 1, False)]
    for nodes, line, listed in pending:
        for node in nodes:
            if isinstance(node, ast.Constant):
                costs[line] += _cost(node.value, listed, repeated=node.value in seen)
                seen.add(node.value)
                continue
            if field := _NAMES.get(type(node)):
                seen.add(name := getattr(node, field) or "")
                if len(name) > FREE_NAME:
                    costs[line] += len(name) - FREE_NAME
            if not (parts := children(node)):
                continue
            if isinstance(node, ast.stmt):
                line = node.lineno
            if isinstance(node, ast.Expr) and isinstance(
                text := getattr(parts[0], "value", 0), str
            ):
                documentation[line] = len(text)
            elif _is_shown(node):
                pending.append(([part for part in parts if not _is_message(part)], line, False))
            elif isinstance(node, (*_DISPLAYS, ast.Call)):
                nested = listed and isinstance(node, _DISPLAYS)
                pending.append((parts, line, nested or _is_table(node, parts)))
            else:
                pending.append((parts, line, listed and isinstance(node, ast.UnaryOp)))
    return costs | documentation if "__doc__" in seen else costs


def _cost(value: object, listed: bool, repeated: bool) -> float:
    if isinstance(value, int):
        return (listed or value > SMALL) + max(0, value.bit_length() - FREE_BITS) / 8
    if value is None or (repeated and not listed):
        return 0
    return _text_cost(value) if isinstance(value, str | bytes) else 1


def _is_table(node: ast.AST, parts: list[ast.AST]) -> bool:
    if isinstance(node, ast.Call):
        return len(parts) > 2 * SHORT_DISPLAY
    return len(parts) > SHORT_DISPLAY or any(isinstance(part, _DISPLAYS) for part in parts)


def _is_shown(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        name: str = getattr(node.func, "id", None) or getattr(node.func, "attr", "")
        return name in _SHOWING or name.endswith("Error")
    return isinstance(node, ast.Assert)


def _is_message(node: ast.AST) -> bool:
    if not isinstance(node, ast.Constant | ast.JoinedStr):
        return False
    texts = [part.value for part in walk(node) if isinstance(part, ast.Constant)]
    return all(isinstance(text, str) and len(text) <= BUDGET for text in texts)


def _text_cost(text: str | bytes) -> float:
    if isinstance(text, bytes):
        return len(text)
    words = sum(WORD if part.isascii() and part.isalpha() else 1 for part in _PARTS.findall(text))
    longest = max(map(len, text.split()), default=0)
    unbroken = longest * 3 / 4 if longest > FREE_NAME else 0
    return max(words + sum(map(len, _SYMBOLS.findall(text))) / 2, unbroken)
