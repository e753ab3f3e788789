"""Resolves every name through its imports and aliases, and reports the forbidden ones."""

import ast
import builtins
from collections import ChainMap, deque
from functools import cached_property

from kit.checks.source import children, walk
from kit.checks.static import policy
from kit.checks.static.gradients import BackwardCode
from kit.findings import Finding, Severity

_BUILTINS = {name: f"builtins.{name}" for name in [*dir(builtins), "__builtins__"]}
_MAX_NAME = 200
_PATH = "pathlib.Path()"  # stands for any value that pathlib made
_REGISTERS = ("add_module", "register_module", "register_buffer", "register_parameter")


class KnownString(str):
    """The value of an expression that is a known string, as opposed to a dotted name."""


Scope = ChainMap[str, str | None]
Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class Names:
    def __init__(self, tree: ast.Module) -> None:
        self.findings: list[Finding] = []
        self.dotted: dict[ast.AST, str] = {}  # such as "torch.remainder"
        self._functions: deque[tuple[Function, Scope]] = deque()
        self._top = self._scope = Scope({}, dict(_BUILTINS))
        self._outer: Scope | None = None  # what a method sees, while in a class's body
        self._tree = tree
        self._grads: list[ast.AST] = []  # judged last, when every name is known
        self._visit(tree)
        while self._functions:  # a body runs once the scope around it is complete
            function, outer = self._functions.popleft()
            self._scope = outer.new_child()
            for parameter in children(function.args):
                if isinstance(parameter, ast.arg):
                    self._scope[parameter.arg] = None
            for part in function.body if isinstance(function.body, list) else [function.body]:
                self._use(part)
        self._judge_grads()

    def _judge_grads(self) -> None:
        if not self._grads:
            return
        backward = BackwardCode(self._tree, self.dotted)
        for node in self._grads:
            if backward.shapes_gradient(node):
                message = f"it uses {policy.GRAD} in a backward pass that the probes have not seen"
                self._report("own_training", node, message, "review")
            else:
                message = f"it uses {policy.GRAD}, other than to pass on the kit's own gradient"
                self._report("own_training", node, message)

    @cached_property
    def _fields(self) -> set[str]:
        """The attribute names that the file defines on its own objects."""
        return {name for node in walk(self._tree) for name in _fields_defined(node)}

    def _report(self, rule: str, node: ast.AST, message: str, verdict: Severity = "reject") -> None:
        self.findings.append(Finding(rule, verdict, getattr(node, "lineno", None), message))

    def _use(self, node: ast.AST) -> str | None:
        """Visits a node whose value is passed somewhere that this analysis cannot follow."""
        name = self._visit(node)
        if name and not isinstance(name, KnownString) and policy.is_restricted(name):
            self._report(policy.broken_rule(name) or "import", node, f"it passes {name} around")
        return name

    def _visit(self, node: ast.AST) -> str | None:
        """Returns the dotted name or string that the node stands for, or None if it is unknown."""
        match node:
            case ast.Constant(value=str(text)):
                return self._text(node, text)
            case ast.Constant():
                pass
            case ast.Name(id=name, ctx=ast.Load()):
                return self._named(node, self._scope.get(name))
            case ast.Name(id=name):
                self._scope[name] = None
            case ast.Attribute(value=owner, attr=attribute, ctx=ast.Load()):
                return self._attribute(node, owner, self._visit(owner), attribute)
            case ast.Attribute(value=owner, attr=attribute):
                self._set(node, self._visit(owner), attribute)
            case ast.Call():
                return self._call(node)
            case ast.BinOp(left=left, op=operator, right=right):
                one, other = self._use(left), self._use(right)
                if isinstance(operator, ast.Add) and type(one) is type(other) is KnownString:
                    return self._text(node, f"{one}{other}")
                if isinstance(operator, ast.Div) and _PATH in (one, other):
                    return _PATH
            case ast.Subscript(value=ast.Call(ast.Name("globals"), []), slice=ast.Constant(key)):
                self._text(node, str(key) if isinstance(key, str) else "")
            case ast.Assign(targets=targets, value=value):
                for target in targets[:1]:
                    self._assign(target, value)
                for target in targets[1:]:
                    self._use(target)
            case ast.AnnAssign(target=target, value=value) | ast.NamedExpr(target, value) if value:
                return self._assign(target, value)
            case ast.Import() | ast.ImportFrom():
                self._import(node)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.Lambda():
                self._define(node)
            case ast.ClassDef():
                self._class(node)
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                scope, self._scope = self._scope, self._scope.new_child()
                for child in sorted(children(node), key=lambda c: isinstance(c, ast.expr)):
                    self._use(child)
                self._scope = scope
            case _:
                for child in children(node):
                    self._use(child)
        return None

    def _text(self, node: ast.AST, text: str) -> KnownString | None:
        if len(text) > _MAX_NAME:
            return None
        for part in policy.ESCAPES.intersection(text.split(".")):
            self._report("runner_access", node, f"it names {part}")
        return KnownString(text)

    def _named(self, node: ast.AST, name: str | None) -> str | None:
        if name is None or isinstance(name, KnownString):
            return name
        if len(name) > _MAX_NAME:
            return None
        self.dotted[node] = name
        at_top = self._scope is self._top
        if name == "builtins.globals" or (name == "builtins.locals" and at_top):
            self._report("dynamic_code", node, "it can reach any name by a string", "review")
        elif name == policy.GRAD:
            if isinstance(node, ast.expr):  # importing it does nothing yet
                self._grads.append(node)
        elif not policy.is_restricted(name) and (rule := policy.broken_rule(name)):
            self._report(rule, node, f"it uses {name.removeprefix('builtins.')}")
            return None
        return name

    def _attribute(
        self, node: ast.AST, owner: ast.expr, base: str | None, attribute: str
    ) -> str | None:
        is_self = isinstance(owner, ast.Name) and owner.id in ("self", "cls")
        unknown = base is None and _starts_at_a_name(owner)
        if unknown and attribute in policy.OWNABLE and attribute in self._fields:
            return None  # should it be a path or a module after all, the probes will see that
        if attribute in policy.ESCAPES or (attribute in policy.MODULE_FIELDS and not is_self):
            self._report("runner_access", node, f"it reads {attribute}")
        elif base and not isinstance(base, KnownString) and not base.startswith("pathlib."):
            return self._named(node, f"{base}.{attribute}")
        elif attribute in policy.FILE_METHODS and not is_self:
            self._report("outside_access", node, f"it uses a file, by {attribute}")
        elif _is_from_pathlib(base):
            return _PATH
        return None

    def _set(self, node: ast.AST, base: str | None, attribute: str) -> None:
        name = "" if isinstance(base, KnownString) else f"{base}.{attribute}"
        if (verdict := policy.verdict_on_setting(name)) != "pass":
            self._report("runner_access", node, f"it replaces {name}", verdict)

    def _assign(self, target: ast.expr, value: ast.expr) -> str | None:
        match target, value:
            case ast.Name(id=name), _:
                in_class = self._outer is not None  # where `Class.name` cannot be followed
                self._scope[name] = self._use(value) if in_class else self._visit(value)
                return self._scope[name]
            case ast.Tuple(elts=targets), ast.Tuple(elts=values) if len(targets) == len(values):
                for pair in zip(targets, values, strict=True):
                    self._assign(*pair)
            case _:
                self._use(value)
                self._use(target)
        return None

    def _call(self, call: ast.Call) -> str | None:
        match call:
            case ast.Call(ast.Name("__import__"), [ast.Constant(str(module))], []):
                return self._module(call, module)
            case ast.Call(ast.Attribute(owner, "backward"), []) if not _is_inherited(owner):
                self._report("own_training", call, "it calls backward()")
        function = self._use(call.func)
        reflective = function in ("builtins.getattr", "builtins.hasattr", "builtins.setattr")
        values = [self._visit(arg) if reflective else self._use(arg) for arg in call.args]
        for keyword in call.keywords:
            self._use(keyword.value)
        match function, values:
            case "builtins.getattr", [base, KnownString() as attribute, *_]:
                if attribute == "backward":
                    self._report("own_training", call, "it looks up backward")
                return self._attribute(call, call.args[0], base, attribute)
            case "builtins.getattr", [str(base), *_] if policy.is_restricted(base):
                self._report("dynamic_code", call, f"it can reach any member of {base}")
            case "builtins.setattr" | "builtins.delattr", [base, attribute, *_]:
                self._set(call, base, attribute or "a_member")
        return _PATH if _is_from_pathlib(function) else None

    def _module(self, node: ast.AST, module: str) -> str | None:
        root = module.split(".")[0]
        if root in policy.MODULES:
            return root
        self._report("import", node, f"{module[:_MAX_NAME]} is not an allowed module")
        return None

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        prefix = f"{'.' * node.level}{node.module}." if isinstance(node, ast.ImportFrom) else ""
        for alias in node.names:
            name = prefix + alias.name
            root = self._module(node, name)
            if alias.name == "*":
                self._import_all(node, name.removesuffix(".*"))
            elif prefix or alias.asname:
                self._scope[alias.asname or alias.name] = root and name
            else:
                self._scope[name.split(".")[0]] = root
            if root and name != root and root in ("kit", "torch", "numpy"):
                self._named(node, name)

    def _import_all(self, node: ast.AST, module: str) -> None:
        if policy.is_restricted(module) and module != "benchmark":
            self._report("import", node, f"only some members of {module} may be used")
        for member in ("load", "save", "grad", "backward", "loadtxt", "fromfile"):
            if policy.broken_rule(f"{module}.{member}"):
                self._scope[member] = f"{module}.{member}"

    def _define(self, function: Function) -> None:
        header = [*function.args.defaults, *filter(None, function.args.kw_defaults)]
        if not isinstance(function, ast.Lambda):
            annotated = [arg for arg in children(function.args) if isinstance(arg, ast.arg)]
            notes = [function.returns, *(arg.annotation for arg in annotated)]
            header += [*function.decorator_list, *filter(None, notes)]
        for part in header:
            self._use(part)
        if not isinstance(function, ast.Lambda):
            self._scope[function.name] = None
        self._functions.append((function, self._scope if self._outer is None else self._outer))

    def _class(self, definition: ast.ClassDef) -> None:
        scope, outer = self._scope, self._outer
        self._scope, self._outer = scope.new_child(), scope if outer is None else outer
        for child in children(definition):
            self._use(child)
        self._scope, self._outer = scope, outer
        scope[definition.name] = None


def _fields_defined(node: ast.AST) -> list[str]:
    match node:
        case ast.Attribute(attr=name, ctx=ast.Store()):
            return [name]
        case ast.Call(ast.Attribute(attr=method), [ast.Constant(str(name)), *_]) if (
            method in _REGISTERS
        ):
            return [name]
        case ast.keyword(arg=str(name)):  # as for a namespace
            return [name]
        case ast.Dict(keys=keys):  # as for a ModuleDict
            return [str(key.value) for key in keys if isinstance(key, ast.Constant)]
        case ast.ClassDef(body=body):
            return [name for statement in body for name in _members_defined(statement)]
    return []


def _members_defined(statement: ast.stmt) -> list[str]:
    match statement:
        case ast.FunctionDef(name=name) | ast.AnnAssign(target=ast.Name(id=name)):
            return [name]
        case ast.Assign(targets=targets):
            return [node.id for node in walk(*targets) if isinstance(node, ast.Name)]
    return []


def _starts_at_a_name(node: ast.AST) -> bool:
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return isinstance(node, ast.Name)


def _is_from_pathlib(name: str | None) -> bool:
    return name is not None and not isinstance(name, KnownString) and name.startswith("pathlib.")


def _is_inherited(owner: ast.expr) -> bool:
    """Returns whether the owner is `self` or `super()`, whose methods are the file's own."""
    match owner:
        case ast.Name("self") | ast.Call(ast.Name("super")):
            return True
    return False
