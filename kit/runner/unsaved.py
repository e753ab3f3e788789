"""Names state that training changed and the checkpoint lacks, to explain `hidden_state`.

That state is in the file's globals, class attributes, closures and default arguments, or in an
object on the model that the checkpoint cannot look into. Each is summarised after building and
again after training. The summaries are partial, to stay quick, so they never fail a run themselves.
"""

import hashlib
import itertools
import json
import operator
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kit.runner import generators
from kit.runner.attributes import plain_attributes
from kit.runner.snapshot import Snapshot, path_to
from kit.runner.submission import MODULE_NAME
from kit.runner.tensors import as_bytes, is_storable

MAX_VALUES = 500  # looked at under one name
MAX_HASHED_ELEMENTS = 2**20  # of one tensor
_METHODS = (MethodType, staticmethod, classmethod)


class Unsaved:
    """Detects changes to state that a checkpoint cannot carry. Create it just after building."""

    def __init__(self, built: Snapshot) -> None:
        paths = dict(_not_carried(json.loads(built.outline)[1], "model"))
        self._objects = built.objects
        self._on_model = [(path, built.objects[number]) for number, path in paths.items()]
        self._carried = {id(o) for number, o in enumerate(built.objects) if number not in paths}
        self._before = self._summaries()

    def changed(self) -> list[str]:
        now = self._summaries()
        return [name for name in now | self._before if now.get(name) != self._before.get(name)]

    def _summaries(self) -> dict[str, list[object]]:
        found: dict[str, list[object]] = {}
        for name, value in self._places():
            with suppress(Exception):  # the file's objects may raise anything when they are read
                found.setdefault(name, []).append(self._summary(value))
        return found

    def _places(self) -> Iterator[tuple[str, object]]:
        members = _public(sys.modules[MODULE_NAME])
        yield from self._on_model
        yield from ((f"the global {name}", value) for name, value in members.items())
        functions = [*members.values(), *(value for _, value in self._on_model)]
        classes = (v if isinstance(v, type) else type(v) for v in (*functions, *self._objects))
        for cls in filter(_is_own, dict.fromkeys(base for c in classes for base in c.__mro__)):
            for name, value in _public(cls).items():
                yield f"the class attribute {cls.__name__}.{name}", value
            functions += vars(cls).values()
        for function in (f.__func__ if isinstance(f, _METHODS) else f for f in functions):
            if isinstance(function, FunctionType) and _is_own(function):
                yield from _kept_by(function)
        hooks = vars(torch.nn.modules.module)
        yield (
            "a global forward hook",
            [hooks[f"_global_forward_{k}"] for k in ("hooks", "pre_hooks")],
        )

    def _summary(self, root: object) -> list[object]:
        summary: list[object] = []
        values, seen = [root], set(self._carried)
        for value in itertools.islice(values, MAX_VALUES):
            if isinstance(value, bool | int | float | complex | str | bytes | np.generic | None):
                summary.append(value if value == value else "nan")
            elif id(value) in seen:
                summary.append(id(value))
            else:
                seen.add(id(value))
                own, inner = _look_into(value)
                summary.append(own)
                values += inner[:MAX_VALUES]
        return summary


def _look_into(value: Any) -> tuple[object, list[object]]:
    """Returns a summary of the value itself, and the values that it holds."""
    match value:
        case Tensor() if not is_storable(value) or value.numel() > MAX_HASHED_ELEMENTS:
            return (id(value), value._version), []
        case Tensor():
            return _hash(as_bytes(value).cpu().numpy()), []
        case np.ndarray():
            return _hash(value.flat[:: 1 + value.size // MAX_HASHED_ELEMENTS]), []
        case torch.Generator():
            return _hash(value.get_state().numpy()), []
        case _ if generators.is_generator(value):
            return _hash(generators.state_of(value).numpy()), []
        case bytearray():
            return _hash(np.frombuffer(value, np.uint8)), []
        case dict():
            return len(value), list(itertools.islice(value.values(), MAX_VALUES))
        case list() | tuple() | set() | frozenset() | deque():
            return len(value), list(itertools.islice(value, MAX_VALUES))
        case partial():
            return id(value.func), [*value.args, *value.keywords.values()]
        case itertools.count():
            return repr(value), []
        case Iterator():
            return (id(value), operator.length_hint(value)), []
        case type() | ModuleType() | FunctionType():
            return id(value), []
    readable = hasattr(value, "__dict__") or _is_own(type(value))
    return id(value), list(plain_attributes(value).values()) if readable else []


def _hash(array: np.ndarray[Any, Any]) -> bytes:
    return hashlib.sha1(array.tobytes(), usedforsecurity=False).digest()


def _is_own(definition: type | FunctionType) -> bool:
    return definition.__module__ == MODULE_NAME


def _public(owner: object) -> dict[str, Any]:
    return {name: value for name, value in vars(owner).items() if not name.startswith("__")}


def _kept_by(function: FunctionType) -> Iterator[tuple[str, object]]:
    name = function.__name__
    for variable, cell in zip(
        function.__code__.co_freevars, function.__closure__ or (), strict=True
    ):
        with suppress(ValueError):  # it has no value yet
            yield f"the variable {variable} in the closure of {name}", cell.cell_contents
    yield f"a default argument of {name}", [function.__defaults__, function.__kwdefaults__]
    for key, value in _public(function).items():
        yield f"the function attribute {name}.{key}", value


def _not_carried(node: Any, path: str) -> Iterator[tuple[int, str]]:
    """Yields the number and path of each object in an outline that the checkpoint omits."""
    match node:
        case ["opaque" | "long", number, _, _]:
            yield number, path
        case ["items" | "tuple", _, _, items]:
            for item in items:
                yield from _not_carried(item, path)
        case ["object" | "random", _, _, pairs] | ["dict", _, _, [_, pairs]]:
            for key, item in pairs:
                yield from _not_carried(item, path_to(key, path))
