"""Watches a submission outside torch: its Python and NumPy arithmetic, and forbidden calls."""

import ast
import builtins
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any

import numpy as np
import torch

from kit.checks.static import policy
from kit.runner.probe.backward import BackwardPass
from kit.runner.probe.taint import taint_of, tensors_in
from kit.runner.probe.watch import Watch, line_in

_HOOK = "_kit_sees"
_NUMERIC = (int, float, np.number, np.ndarray)
# Audit events, by their first word, that break a rule when the submission raises them.
_EVENTS = {
    "dynamic_code": ("exec", "compile", "ctypes", "marshal", "code", "function"),
    "outside_access": ("open", "socket", "subprocess", "os", "mmap"),
    "runner_access": ("sys", "gc", "_thread"),
}
_RULE_OF = {word: rule for rule, words in _EVENTS.items() for word in words}
_PATH_MODULES = ("pathlib", "glob")
_HARMLESS = ("sys._getframemodulename", "sys.unraisablehook")


def _caller(frame: FrameType) -> str:
    """Returns the file that raised an audit event, directly or through a method of a path."""
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _PATH_MODULES:
        frame = frame.f_back
    return frame.f_code.co_filename


class _Instrument(ast.NodeTransformer):
    """Passes the result of each operator and call through the hook."""

    def __init__(self) -> None:
        self.sites = 0

    def _seen(self, node: ast.expr, line: int) -> ast.expr:
        self.sites += 1
        arguments = [node, ast.Constant(line), ast.Constant(self.sites)]
        return ast.copy_location(ast.Call(ast.Name(_HOOK, ast.Load()), arguments, []), node)

    def visit_BinOp(self, node: ast.BinOp | ast.Call) -> ast.expr:
        self.generic_visit(node)
        literal_import = getattr(getattr(node, "func", None), "id", "") == "__import__"
        return node if literal_import else self._seen(node, node.lineno)

    visit_Call = visit_BinOp

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        """Watches attributes such as `thing.sys`, which the source rules may have allowed."""
        self.generic_visit(node)
        suspect = node.attr in policy.MODULE_FIELDS and isinstance(node.ctx, ast.Load)
        return self._seen(node, node.lineno) if suspect else node

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        self.generic_visit(node)
        changed = node.target.value if isinstance(node.target, ast.Subscript) else node.target
        if not isinstance(changed, ast.Name):
            return [node]
        after = self._seen(ast.copy_location(ast.Name(changed.id, ast.Load()), node), node.lineno)
        return [node, ast.copy_location(ast.Expr(after), node)]

    def visit_MatchValue(self, node: ast.MatchValue) -> ast.pattern:
        return node


class Interpreter:
    """Hooks into Python and torch to watch the submission.

    The hooks are permanent, so make only one, before the submission is imported.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.watch: Watch | None = None
        self.seconds_skipped = 0.0  # so that a model that reads the clock shows its later phases
        setattr(builtins, _HOOK, self._sees)
        sys.addaudithook(self._audit)
        self._pass: BackwardPass | None = None  # the kit's, while it runs under a watch
        for name, wrap in (("backward", self._backward), ("grad", self._grad)):
            setattr(torch.autograd, name, wrap(getattr(torch.autograd, name)))
        for name in ("tolist", "numpy"):
            setattr(torch.Tensor, name, self._escaping(getattr(torch.Tensor, name)))
        for name in ("monotonic", "perf_counter", "time"):
            setattr(time, name, self._skipping(getattr(time, name)))

    def compiled(self) -> CodeType:
        tree = _Instrument().visit(ast.parse(self.path.read_bytes()))
        return compile(ast.fix_missing_locations(tree), str(self.path), "exec", dont_inherit=True)

    def _sees(self, value: Any, line: int, site: int) -> Any:
        if self.watch is None:
            return value
        if isinstance(value, _NUMERIC):
            with torch._C._DisableTorchDispatch():
                self.watch.values.see_python(value, line, site)
        elif isinstance(value, ModuleType) and not policy.is_free(value.__name__):
            self.watch.report("runner_access", f"it gets hold of the module {value.__name__}")
        return value

    def _audit(self, event: str, _: object) -> None:
        if self.watch is None:
            return
        if event == "pickle.find_class" and line_in(self.path):
            self.watch.report("loaded_weights", "it unpickles something")
        elif (rule := _RULE_OF.get(event.partition(".")[0])) and event not in _HARMLESS:
            watch, self.watch = self.watch, None  # looking at a frame is itself an event
            try:
                if _caller(sys._getframe(1)) == str(self.path):
                    watch.report(rule, f"it calls {event}")
            finally:
                self.watch = watch

    def _backward(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def backward(tensors: Any, *args: Any, **kwargs: Any) -> Any:
            run = partial(function, tensors, *args, **kwargs)
            if not (watch := self.watch):
                return run()
            if line_in(self.path):
                watch.report("own_training", "it runs a backward pass")
                return run()
            if self._pass:  # torch's checkpointing runs one pass inside another
                self._pass.roots += tensors_in([tensors])
                return run()
            current = self._pass = BackwardPass(tensors_in([tensors]))
            try:
                with current:
                    return run()
            finally:
                self._pass = None
                if current.changed_a_parameter():
                    message = (
                        "it changes a parameter in the backward pass, with a gradient of its own"
                    )
                    watch.report("own_training", message, line=current.line)

        return backward

    def _grad(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def grad(*args: Any, **kwargs: Any) -> Any:
            watch, current, line = self.watch, self._pass, line_in(self.path)
            if not (watch and line):
                return function(*args, **kwargs)
            if current is None:
                watch.report("own_training", "it runs a backward pass")
                return function(*args, **kwargs)
            current.line = current.line or line
            if objection := current.objection(*args, **kwargs):
                watch.report("own_training", objection)
            current.follow(gradients := function(*args, **kwargs))
            return gradients

        return grad

    def _escaping(self, method: Callable[..., Any]) -> Callable[..., Any]:
        def escaping(tensor: torch.Tensor, **options: Any) -> Any:
            if self.watch:
                self.watch.values.see_escape(taint_of(tensor))
            return method(tensor, **options)

        return escaping

    def _skipping(self, clock: Callable[[], float]) -> Callable[[], float]:
        return lambda: clock() + self.seconds_skipped
