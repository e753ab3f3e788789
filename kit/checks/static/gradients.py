"""Finds the calls of `autograd.grad` that can run only inside the kit's own backward pass.

Such a call may shape the gradient, as in a deep equilibrium model. It must be given the gradient
to pass on, and stand in a tensor's hook, in the `backward` of an `autograd.Function`, or in a
helper that only those use. `kit.runner.probe.backward` then watches what it does.
"""

import ast
from collections import defaultdict

from kit.checks.source import children, walk

_FUNCTION_BASES = ("torch.autograd.Function", "torch.autograd.function.Function")
_SCOPES = (ast.FunctionDef, ast.Lambda, ast.ClassDef, ast.Module)
_MAX_HELPERS = 8  # in one chain of calls


class BackwardCode:
    def __init__(self, tree: ast.Module, dotted: dict[ast.AST, str]) -> None:
        self._dotted = dotted
        self._parents: dict[ast.AST, ast.AST] = {}
        self._scopes: dict[ast.AST, ast.AST] = {}
        self._reads: dict[str, list[ast.AST]] = defaultdict(list)  # attributes are under ".name"
        self._known: dict[ast.AST, bool] = {}
        for node in walk(tree):
            for child in children(node):
                self._parents[child] = node
                self._scopes[child] = node if isinstance(node, _SCOPES) else self._scopes[node]
            match node:
                case ast.Name(id=name, ctx=ast.Load()):
                    self._reads[name].append(node)
                case ast.Attribute(attr=name, ctx=ast.Load()) | ast.Constant(value=str(name)):
                    self._reads[f".{name}"].append(node)

    def shapes_gradient(self, grad: ast.AST) -> bool:
        """Returns whether this use of `torch.autograd.grad` only shapes the kit's own gradient."""
        call = self._parents[grad]
        if not (isinstance(call, ast.Call) and call.func is grad):
            return False
        given = len(call.args) > 2 or any(word.arg == "grad_outputs" for word in call.keywords)
        return given and self._only_in_backward(self._scopes[call], 0)

    def _only_in_backward(self, scope: ast.AST, depth: int) -> bool:
        if not isinstance(scope, ast.FunctionDef | ast.Lambda) or depth > _MAX_HELPERS:
            return False
        if scope not in self._known:
            self._known[scope] = False  # for a function that refers to itself
            uses = self._uses(scope)
            self._known[scope] = bool(uses or self._is_backward_method(scope)) and all(
                self._is_registered(use) or self._only_in_backward(self._scopes[use], depth + 1)
                for use in uses
            )
        return self._known[scope]

    def _uses(self, function: ast.FunctionDef | ast.Lambda) -> list[ast.AST]:
        """Returns the nodes at which the function can be called or passed on."""
        scope = self._scopes[function]
        match function, self._parents[function]:
            case (ast.FunctionDef(name=name), _) | (_, ast.Assign(targets=[ast.Name(id=name)])):
                inside = [read for read in self._reads[name] if self._is_within(read, scope)]
                return inside + self._reads[f".{name}"] * isinstance(scope, ast.ClassDef)
        return [function]

    def _is_within(self, node: ast.AST, scope: ast.AST) -> bool:
        while node is not scope and node in self._scopes:
            node = self._scopes[node]
        return node is scope

    def _is_backward_method(self, function: ast.FunctionDef | ast.Lambda) -> bool:
        match function, self._scopes[function]:
            case ast.FunctionDef(name="backward"), ast.ClassDef(bases=bases):
                return any(self._dotted.get(base) in _FUNCTION_BASES for base in bases)
        return False

    def _is_registered(self, use: ast.AST) -> bool:
        match self._parents[use]:
            case ast.Call(ast.Attribute(attr="register_hook"), [hook]):
                return hook is use
            case ast.Call(function, [first, *_]) as call if first is use:
                is_partial = self._dotted.get(function) == "functools.partial"
                return is_partial and self._is_registered(call)
        return False
