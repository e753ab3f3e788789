"""One budget for all the data written into a file, so that splitting or encoding it gains nothing.

The unit is about one entry of a table. What settings are made of is free or nearly so: small
numbers on their own, words, and text that is only shown to a person.
"""

import ast
import re
from collections import Counter

from kit.checks.findings import Finding
from kit.checks.source import children, walk

BUDGET = 256
SMALL = 16
SHORT_DISPLAY = 4  # a shape or a permutation of axes
FREE_BITS = 64
FREE_NAME = 64
WORD = 0.25

_DISPLAYS = (ast.List, ast.Tuple, ast.Set, ast.Dict)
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
    """By the first line of each statement."""
    costs: dict[int, float] = {}
    documentation: dict[int, float] = {}
    reads_documentation = False
    seen: set[object] = set()
    pending: list[tuple[ast.AST, int, bool]] = [(tree, 1, False)]
    for node, line, listed in pending:
        cost = 0.0
        match node:
            case ast.Constant(value=str(text) | bytes(text)):
                reads_documentation |= text == "__doc__"
                cost = _text_cost(text) if listed or text not in seen else 0
                seen.add(text)
            case ast.Constant(value=int(number)):
                cost = (listed or number > SMALL) + max(0, number.bit_length() - FREE_BITS) / 8
            case ast.Constant(value=float() | complex() as number):
                cost = listed or number not in seen
                seen.add(number)
            case ast.Name(id=name) | ast.Attribute(attr=name) | ast.keyword(arg=str(name)):
                reads_documentation |= name == "__doc__"
                cost = max(0, len(name) - FREE_NAME)
            case ast.Expr(value=ast.Constant(value=str(text))):
                documentation[node.lineno] = len(text)
                continue
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                cost = max(0, len(name) - FREE_NAME)
        if cost:
            costs[line] = costs.get(line, 0) + cost
        parts = children(node)
        if isinstance(node, ast.stmt):
            line = node.lineno
        if _is_shown(node):
            parts = [part for part in parts if not _is_message(part)]
        if not listed and isinstance(node, (*_DISPLAYS, ast.Call)):
            listed = _is_table(node, parts)
        elif not isinstance(node, (*_DISPLAYS, ast.UnaryOp)):
            listed = False
        pending += [(part, line, listed) for part in parts]
    return dict(Counter(costs) + Counter(documentation)) if reads_documentation else costs


def _is_table(node: ast.AST, parts: list[ast.AST]) -> bool:
    if isinstance(node, ast.Call):
        return sum(isinstance(part, ast.Constant) for part in parts) > 2 * SHORT_DISPLAY
    return len(parts) > SHORT_DISPLAY or any(isinstance(part, _DISPLAYS) for part in parts)


def _is_shown(node: ast.AST) -> bool:
    match node:
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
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
    unbroken = longest / 2 if longest > FREE_NAME else 0
    return max(words + sum(map(len, _SYMBOLS.findall(text))) / 2, unbroken)
