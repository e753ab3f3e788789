"""Finds the places where a module sets and reads its globals, by Python's rules of scope."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
Names = frozenset[str]


class Use(NamedTuple):
    name: str
    node: ast.AST  # a Name, or another node that binds the name, such as a definition or an alias
    sets: bool
    locals: Names  # the local names that shadow globals here


def global_uses(tree: ast.Module) -> list[Use]:
    return [use for statement in tree.body for use in _uses(statement, Names(), Names())]


def name_set_by(node: ast.AST) -> str | None:
    match node:
        case ast.Name(ctx=ast.Store() | ast.Del()):
            return node.id
        case ast.alias():
            return node.asname or node.name.partition(".")[0]
        case ast.arg():
            return node.arg
        case ast.MatchMapping():
            return node.rest
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return node.name
        case ast.ExceptHandler() | ast.MatchAs() | ast.MatchStar():
            return node.name
    return None


def _uses(node: ast.AST, hidden: Names, inherited: Names, in_class: bool = False) -> Iterator[Use]:
    """Yields the uses of globals within a node.

    `hidden` is the local names visible at the node. `inherited` is those that a function defined
    there would see, which excludes the names in a class body.
    """
    if isinstance(node, ast.Global):
        yield from (Use(name, node, True, hidden) for name in node.names)
    elif name := name_set_by(node):
        if name not in hidden and not in_class:
            yield Use(name, node, True, hidden)
    elif isinstance(node, ast.Name) and node.id not in hidden:
        yield Use(node.id, node, False, hidden)
    outer, inner = _parts(node)
    for child in outer:
        yield from _uses(child, hidden, inherited, in_class)
    # A class body reads the global until it sets the name itself.
    if isinstance(node, ast.ClassDef):
        own = inherited
        for child in inner:
            yield from _uses(child, own, inherited, in_class=True)
            own |= _locals([child])
    elif inner:
        declared = {n for g in _in_scope(inner) if isinstance(g, ast.Global) for n in g.names}
        own = (inherited | _locals(inner)) - declared
        for child in inner:
            yield from _uses(child, own, own)


def _parts(node: ast.AST) -> tuple[list[ast.AST], list[ast.AST]]:
    """Splits a node's children into those that run in the enclosing scope and those in its own."""
    children = list(ast.iter_child_nodes(node))
    inner: list[ast.AST]
    if isinstance(node, _COMPREHENSIONS):
        first = node.generators[0]
        return [first.iter], [first.target, *first.ifs, *(c for c in children if c is not first)]
    if not isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
        return children, []
    inner = list(node.body) if isinstance(node.body, list) else [node.body]
    body = set(inner)
    outer = [child for child in children if child not in body]
    if isinstance(node, _FUNCTIONS):
        outer.remove(node.args)
        for part in ast.iter_child_nodes(node.args):
            if isinstance(part, ast.arg):
                inner.append(ast.arg(part.arg))
            outer += ast.iter_child_nodes(part) if isinstance(part, ast.arg) else [part]
    return outer, inner


def _in_scope(nodes: list[ast.AST]) -> list[ast.AST]:
    found = list(nodes)
    for node in found:
        found += _parts(node)[0]
    return found


def _locals(nodes: list[ast.AST]) -> Names:
    return Names(filter(None, map(name_set_by, _in_scope(nodes))))
