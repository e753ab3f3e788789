"""Follows the prompt through the source, from `Submission` into the model and its loss.

An abstract interpreter: it runs the file on `Value`s, which say only where data came from. Calls
are followed with their own arguments, so a helper is judged by what it is given. Whatever it
cannot follow counts as learned and is left to the probes. `arithmetic.py` has the rules.
"""

import ast
from collections import ChainMap
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from kit.checks.source import children
from kit.checks.static.arithmetic import LEARNED, TOKENS, Arithmetic, literal
from kit.findings import Finding

MAX_WORK = 40_000  # nodes visited; a real entry takes under 10,000
MAX_DEPTH = 150
MAX_REFERENTS = 8

_SIZES = ("shape", "dtype", "device", "ndim", "training")
_GROWING = ("append", "extend", "add", "update", "insert", "setdefault")
_OPERATORS = {
    ast.Mult: "mul",
    ast.Pow: "pow",
    ast.Mod: "mod",
    ast.FloorDiv: "floordiv",
    ast.MatMult: "matmul",
}


@dataclass(frozen=True)
class Value:
    """An abstract value: its taint, and the functions, classes or instances that it may be."""

    taint: int = 0
    referents: tuple["Function | Class | Instance", ...] = ()
    items: tuple["Value", ...] | None = None  # of a tuple

    def __or__(self, other: "Value") -> "Value":
        referents = tuple(dict.fromkeys(self.referents + other.referents))[:MAX_REFERENTS]
        items = None
        if self.items and other.items and len(self.items) == len(other.items):
            items = tuple(map(Value.__or__, self.items, other.items))
        elif PLAIN in (self, other):
            items = self.items or other.items
        return Value(self.taint | other.taint, referents, items)


Scope = ChainMap[str, Value]
PLAIN, OPAQUE = Value(), Value(LEARNED)


@dataclass(eq=False)
class Function:
    node: ast.FunctionDef | ast.Lambda
    scope: Scope
    bound: tuple[Value, ...] = ()


@dataclass(eq=False)
class Class:
    members: dict[str, Value]


@dataclass(eq=False)
class Instance:
    members: dict[str, Value]
    fields: dict[str, Value] = field(default_factory=dict)


class _ExhaustedError(Exception):
    pass


def joined(values: list[Value]) -> Value:
    taint = 0
    referents: tuple[Function | Class | Instance, ...] = ()
    for value in values:
        taint |= value.taint
        referents = (referents + value.referents)[:MAX_REFERENTS]
    return Value(taint, referents)


def check_flow(tree: ast.Module, dotted: dict[ast.AST, str]) -> list[Finding]:
    flow = _Flow(dotted)
    with suppress(_ExhaustedError):
        flow.run(tree.body, Scope())
        flow.follow_submission()
        flow.follow_the_rest()
    return flow.arithmetic.findings


class _Flow:
    def __init__(self, dotted: dict[ast.AST, str]) -> None:
        self.dotted, self.arithmetic = dotted, Arithmetic()
        self.work = self.depth = 0
        self.uncalled: dict[ast.AST, Function] = {}
        self.called: set[ast.AST] = set()
        self.running: list[ast.AST] = []
        self.hooks: dict[str, Value] = {}

    def follow_submission(self) -> None:
        hooks = self.hooks
        model = self.call(hooks.get("build_model", PLAIN), [PLAIN], {})
        self.call(hooks.get("build_optimizer", PLAIN), [model, PLAIN], {})
        for _ in range(2):  # the second pass sees what the first stored on the model
            output = self.call(model, [Value(TOKENS)], {"attention_mask": PLAIN})
            auxiliary = output.items[-1] if output.items else OPAQUE
            self.call(hooks.get("training_loss", PLAIN), [OPAQUE, Value(TOKENS), auxiliary], {})
            fields = {"logits": OPAQUE, "labels": Value(TOKENS), "auxiliary": auxiliary}
            batch = Value(0, (Instance({}, fields),))
            self.call(hooks.get("token_training_loss", PLAIN), [batch], {})

    def follow_the_rest(self) -> None:
        """Follows the functions that only libraries call, such as an optimizer's step.

        Their arguments are unknown.
        """
        while self.uncalled:
            _, function = self.uncalled.popitem()
            self.enter(function, [OPAQUE] * len(function.node.args.args), {})

    def function(self, node: ast.FunctionDef | ast.Lambda, scope: Scope) -> Value:
        if node not in self.called:
            self.uncalled[node] = Function(node, scope)
        return Value(0, (Function(node, scope),))

    def run(self, body: Sequence[ast.AST], scope: Scope) -> None:
        for statement in body:
            self.visit(statement, scope)

    def visit(self, node: ast.AST, scope: Scope) -> Value:
        self.work += 1
        if self.work > MAX_WORK:
            raise _ExhaustedError
        if self.depth > MAX_DEPTH:
            return OPAQUE
        self.depth += 1
        value = self.execute(node, scope) if isinstance(node, ast.stmt) else self.value(node, scope)
        self.depth -= 1
        return value or PLAIN

    def execute(self, node: ast.stmt, scope: Scope) -> Value | None:
        match node:
            case ast.Assign(targets=targets, value=source):
                value = self.visit(source, scope)
                for target in targets:
                    self.bind(target, value, scope)
            case ast.AnnAssign(target=target, value=ast.expr() as source):
                self.bind(target, self.visit(source, scope), scope)
            case ast.AugAssign(target=target, op=operator, value=source):
                self.bind(target, self.operate(node, target, operator, source, scope), scope)
            case ast.Return(value=ast.expr() as source):
                scope["return"] = scope.maps[0].get("return", PLAIN) | self.visit(source, scope)
            case ast.FunctionDef():
                scope[node.name] = self.function(node, scope)
            case ast.ClassDef():
                scope[node.name] = self.define(node, scope)
            case ast.If():
                self.visit(node.test, scope)
                before = dict(scope.maps[0])
                self.work += len(before) // 8
                self.run(node.body, scope)
                taken = {k: v for k, v in scope.maps[0].items() if v is not before.get(k)}
                scope.update(before)
                self.run(node.orelse, scope)
                scope.update({name: scope[name] | value for name, value in taken.items()})
            case ast.For() | ast.While():
                for _ in range(2):  # the second pass sees the values that the first one set
                    if isinstance(node, ast.For):
                        self.bind(node.target, self.element(node.iter, scope), scope)
                    else:
                        self.visit(node.test, scope)
                    self.run(node.body, scope)
            case _:
                for child in children(node):
                    self.visit(child, scope)
        return None

    def define(self, node: ast.ClassDef, scope: Scope) -> Value:
        bases = joined([self.visit(base, scope) for base in node.bases])
        members = {k: v for b in bases.referents if type(b) is Class for k, v in b.members.items()}
        self.work += len(members)
        for statement in node.body:
            if isinstance(statement, ast.FunctionDef):
                members[statement.name] = self.function(statement, scope)
            else:
                self.visit(statement, scope.new_child(members))
        return Value(0, (Class(members),))

    def bind(self, target: ast.expr, value: Value, scope: Scope, weak: bool = False) -> None:
        match target:
            case ast.Name(id=name):
                holder = next((m for m in scope.maps if name in m), scope) if weak else scope
                holder[name] = holder.get(name, PLAIN) | value if weak else value
            case ast.Tuple(elts=targets) | ast.List(elts=targets):
                fits = value.items and len(value.items) == len(targets)
                for index, part in enumerate(targets):
                    self.bind(part, value.items[index] if value.items and fits else value, scope)
            case ast.Attribute(value=owner, attr=name):
                self.store(self.visit(owner, scope), name, value)
            case ast.Subscript(value=owner) | ast.Starred(value=owner):
                self.run(children(target)[1:], scope)
                self.bind(owner, Value(value.taint, value.referents), scope, weak=True)

    def store(self, owner: Value, name: str, value: Value) -> None:
        for instance in owner.referents:
            if isinstance(instance, Instance):
                instance.fields[name] = instance.fields.get(name, PLAIN) | value

    def element(self, iterable: ast.expr, scope: Scope) -> Value:
        match iterable:
            case ast.Call(ast.Name("zip" | "enumerate" as name), parts):
                items = [PLAIN] * (name == "enumerate") + [self.element(p, scope) for p in parts]
                return Value(joined(items).taint, (), tuple(items))
        return joined([self.visit(iterable, scope)])

    def value(self, node: ast.AST, scope: Scope) -> Value:
        match node:
            case ast.Constant(value=constant):
                self.work += 50 * (isinstance(constant, int) and constant > 10**4)  # to factor it
                return Value(literal(constant))
            case ast.Name(id=name):
                return scope.get(name, PLAIN)
            case ast.Attribute(value=owner, attr=name):
                return self.member(self.visit(owner, scope), name)
            case ast.Call():
                return self.invoke(node, scope)
            case ast.BinOp(left=left, op=operator, right=right):
                return self.operate(node, left, operator, right, scope)
            case ast.Subscript(value=owner, slice=index):
                whole, _ = self.visit(owner, scope), self.visit(index, scope)
                match index:
                    case ast.Constant(int(at)) if whole.items and at < len(whole.items):
                        return whole.items[at]
                return joined([whole])
            case ast.Lambda():
                return self.function(node, scope)
            case ast.NamedExpr(target=target, value=source):
                self.bind(target, value := self.visit(source, scope), scope)
                return value
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.DictComp():
                inner = scope.new_child()
                for loop in node.generators:
                    self.bind(loop.target, self.element(loop.iter, inner), inner)
                    self.run(loop.ifs, inner)
                made = [part for part in children(node) if isinstance(part, ast.expr)]
                return [self.visit(part, inner) for part in made][-1]
        parts = [self.visit(child, scope) for child in children(node)]
        if isinstance(node, ast.Tuple):
            whole = joined(parts)
            return Value(whole.taint, whole.referents, tuple(joined([p]) for p in parts[:16]))
        # A comparison tells where things are in the prompt, and no longer what they are.
        return PLAIN if isinstance(node, ast.Compare) else joined(parts)

    def member(self, owner: Value, name: str) -> Value:
        if name in _SIZES:
            return PLAIN
        for holder in owner.referents:
            if isinstance(holder, Instance) and name in holder.fields:
                return holder.fields[name]
            if not isinstance(holder, Function) and name in holder.members:
                member = holder.members[name]
                match member.referents:
                    case [Function(node=ast.FunctionDef() as node, scope=scope)]:
                        marks = {getattr(mark, "id", "") for mark in node.decorator_list}
                        static = "staticmethod" in marks or (type(holder) is Class and not marks)
                        return Value(0, (Function(node, scope, () if static else (owner,)),))
                return member
        return OPAQUE if owner.referents else Value(owner.taint)

    def operate(
        self, node: ast.AST, left: ast.expr, operator: ast.operator, right: ast.expr, scope: Scope
    ) -> Value:
        values = [self.visit(left, scope), self.visit(right, scope)]
        name = _OPERATORS.get(type(operator), "")
        taints = [value.taint for value in values]
        return Value(self.arithmetic.apply(name, node, [left, right], taints))

    def invoke(self, node: ast.Call, scope: Scope) -> Value:
        operands = list(node.args)
        values = [self.visit(operand, scope) for operand in operands]
        named = {word.arg or "": self.visit(word.value, scope) for word in node.keywords}
        dotted = self.dotted.get(node.func, "")
        name = dotted.rpartition(".")[2] or getattr(node.func, "attr", "")
        if "build_model" in named or "Submission" in (name, getattr(node.func, "id", "")):
            self.hooks = (
                dict(zip(("build_model", "build_optimizer", "training_loss"), values, strict=False))
                | named
            )
            return PLAIN
        if isinstance(node.func, ast.Attribute) and not dotted:
            owner = self.visit(node.func.value, scope)
            if name in _GROWING or name.endswith("_"):
                self.bind(node.func.value, joined(values), scope, weak=True)
            match name, operands:
                case "register_buffer", [ast.Constant(str(key)), _, *_]:
                    self.store(owner, key, values[1])
            if owner.referents:
                target = self.member(owner, name)
                return owner if target is OPAQUE else self.call(target, values, named)
            operands, values = [node.func.value, *operands], [owner, *values]
        elif not dotted:
            return self.call(self.visit(node.func, scope), values, named)
        if name in ("map", "reduce") and values:
            return self.call(values[0], [joined(values[1:])] * 2, {})
        if name in ("compile", "partial", "script") and values:
            return values[0]
        if dotted.startswith(("torch.nn", "kit.nn")) and name[:1].isupper():
            return OPAQUE
        taints = [value.taint for value in [*values, *named.values()]]
        return Value(self.arithmetic.apply(name, node, operands, taints))

    def call(self, target: Value, values: list[Value], named: dict[str, Value]) -> Value:
        result = PLAIN if target.referents and not target.taint & LEARNED else OPAQUE
        for callee in target.referents:
            whole = Value(0, (callee,))
            if isinstance(callee, Class):
                made = Value(0, (Instance(callee.members, dict(named)),))
                self.call(self.member(made, "__init__"), values, named)
                result |= made
            elif isinstance(callee, Instance):
                method = self.member(
                    whole, "__call__" if "__call__" in callee.members else "forward"
                )
                functions = tuple(r for r in method.referents if isinstance(r, Function))
                result |= self.call(Value(0, functions), values, named)
            elif callee.node not in self.running:
                result |= self.enter(callee, values, named)
        return result

    def enter(self, function: Function, values: list[Value], named: dict[str, Value]) -> Value:
        node = function.node
        self.called.add(node)
        self.uncalled.pop(node, None)
        given = [*function.bound, *values]
        names = [arg.arg for arg in children(node.args) if isinstance(arg, ast.arg)]
        self.work += len(names)
        local = dict.fromkeys(names, PLAIN) | dict(zip(names, given, strict=False)) | named
        scope = function.scope.new_child(local)
        self.running.append(node)
        if isinstance(node, ast.Lambda):
            local["return"] = self.visit(node.body, scope)
        else:
            self.run(node.body, scope)
        self.running.pop()
        return local.get("return", PLAIN)
