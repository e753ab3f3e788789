"""Drops the code that grading can never run, such as a self-test under a `__main__` guard."""

import ast
from collections import defaultdict

from kit.checks.source import walk

_REACH_ANYTHING = {"globals", "locals", "vars", "__name__ ="}


def reachable(tree: ast.Module) -> ast.Module:
    body = [part for statement in tree.body for part in _unguarded(statement)]
    if body == tree.body and not any(map(_defines, body)):
        return tree
    pending, dormant = [], defaultdict(list)
    for statement in body:
        if name := _defines(statement):
            dormant[name].append(statement)
        else:
            pending.append(statement)
    for statement in pending:
        for node in walk(statement):
            if isinstance(node, ast.MatchAs) and node.name == "__name__":
                return tree
            if isinstance(node, ast.Name):
                stored = "" if isinstance(node.ctx, ast.Load) else " ="
                if node.id + stored in _REACH_ANYTHING:
                    return tree
                pending += dormant.pop(node.id, ())
    live = set(pending)
    return ast.Module([statement for statement in body if statement in live], [])


def _unguarded(statement: ast.stmt) -> list[ast.stmt]:
    match statement:
        case ast.If(test=ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__")])):
            return statement.orelse
    return [statement]


def _defines(statement: ast.stmt) -> str | None:
    """Returns the name that the statement defines, if it has no other effect."""
    match statement:
        case ast.FunctionDef(name=name, decorator_list=[]) if not name.startswith("__"):
            header = walk(statement.args, *filter(None, [statement.returns]))
            return None if any(isinstance(n, ast.Call | ast.NamedExpr) for n in header) else name
        case ast.Assign(targets=[ast.Name(id=name)], value=ast.Constant(value=str())):
            return None if name.startswith("__") else name
    return None
