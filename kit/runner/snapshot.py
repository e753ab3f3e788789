"""Writes the checkpoint: all the state reachable from the model, so a new process can restore it.

The walk follows modules, containers and the submission's own objects. Tensors and arrays go into
safetensors, once each, where the judge counts them. The rest is a JSON outline in the header: a
plain value stands for itself and anything else is `[kind, number, class, content]`.

Numbers are given out by a first walk, just after building. The other sandbox builds the model
and walks it too, so a number names the same object in both. What training made gets a new one.
Walking anything more shifts those numbers, so it needs a new `FORMAT`, and a subclass that keeps
the old walk for the checkpoints already written: see `kit.runner.legacy`.

What cannot be saved, such as a closure or another library's object, is of kind "opaque". It
keeps the value that building gives it, so it carries nothing out of training.
"""

import json
import sys
from collections import defaultdict, deque
from enum import Enum
from functools import reduce
from types import BuiltinMethodType, FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from kit.protocol import MAX_HEADER_BYTES
from kit.runner import generators
from kit.runner.attributes import HOOK_TABLES, MODULE_TABLES, attributes, class_of
from kit.runner.submission import MODULE_NAME, place
from kit.runner.tensors import as_safetensors, is_storable, put_together, take_apart

# Longer containers, usually logs, are left out: by the first limit that lets the header fit.
MAX_ITEMS = (10_000, 1_000)

_PLAIN = (type(None), bool, int, float, str)
_SIZED = (str, tuple, list, set, frozenset, deque, dict)
# Packages whose objects are plain attributes: pruning and weight-norm hooks, and samplers.
_WALKED_PACKAGES = ("torch.nn.utils.", "torch.distributions.", "torch.quasirandom")
_ARRAY_TYPES = "?bBhHiIlLqQefdFD"  # NumPy's codes for the dtypes that torch has too
_HEADER_BYTES_PER_TENSOR = 100


def name_of(value: Any) -> str:
    return f"{getattr(value, '__module__', '')}:{getattr(value, '__qualname__', '')}"


def named(name: str) -> Any:
    """Looks up a class or function by `name_of`. Returns None if it is local or not imported."""
    module, _, path = name.partition(":")
    return reduce(
        lambda owner, part: getattr(owner, part, None), path.split("."), sys.modules.get(module)
    )


def path_to(key: object, parent: str) -> str:
    """Returns an attribute's path as a user would write it, for messages."""
    if isinstance(key, str) and key in HOOK_TABLES:
        return f"a forward hook on {parent}"
    return f"{parent}.{key}" if isinstance(key, str) and key not in MODULE_TABLES else parent


def is_own_object(value: object) -> bool:
    """Returns whether the value is a module, a namespace, or the submission's or kit's object."""
    own = type(value).__module__.split(".")[0] in (MODULE_NAME, "kit")
    return (own and not isinstance(value, type)) or isinstance(value, nn.Module | SimpleNamespace)


class Snapshot:
    """A description of a model's state.

    Taking one copies no tensor, so an oversized model is refused before it uses more memory.

    `tensors` is keyed by object number. The indices of a sparse tensor 7 are "7.1" and "7.2".
    """

    FORMAT = 2
    place = staticmethod(place)
    attributes = staticmethod(attributes)
    class_of = staticmethod(class_of)

    def __init__(self, model: object, built: "Snapshot | None" = None) -> None:
        for self._max_items in MAX_ITEMS:
            self.objects: list[Any] = list(built.objects) if built else []  # by number
            self.tensors: dict[str, Tensor] = {}
            self._numbers = {id(value): number for number, value in enumerate(self.objects)}
            self._described: set[int] = set()
            outline = [len(self.objects), self._describe(model)]
            self.outline = json.dumps(outline, separators=(",", ":"))
            header = len(json.dumps(self.outline)) + _HEADER_BYTES_PER_TENSOR * len(self.tensors)
            if header < MAX_HEADER_BYTES:
                break
        self.elements = sum(t.numel() for t in self.tensors.values())
        self.tensor_bytes = sum(t.numel() * t.element_size() for t in self.tensors.values())

    def save(self) -> list[bytes | memoryview]:
        """Returns the pieces of the checkpoint, which may share the model's memory."""
        return as_safetensors(self.tensors, {"outline": self.outline, "format": str(self.FORMAT)})

    @staticmethod
    def read_tensor(stored: dict[str, Tensor], key: str, content: Any, on_cpu: bool) -> Tensor:
        """Takes one tensor's parts out of those that `save` wrote."""
        keys = [part for part in _part_keys(key) if part in stored]
        form = content | {"device": "cpu"} if on_cpu else content
        return put_together(list(map(stored.pop, keys)), form)

    def _describe(self, value: Any) -> Any:
        if name_of(type(value)) == "torch._dynamo.eval_frame:OptimizedModule":
            value = value._orig_mod  # evaluation is uncompiled
        too_long = isinstance(value, _SIZED) and len(value) > self._max_items
        too_long |= isinstance(value, int) and value.bit_length() > self._max_items
        if not too_long and type(value) in _PLAIN:
            return value
        if not too_long and (constant := self._constant(value) or self._added_constant(value)):
            return [constant[0], None, name_of(type(value)), constant[1]]
        number = self._numbers.setdefault(id(value), len(self.objects))
        if number == len(self.objects):
            self.objects.append(value)
        if number in self._described:
            return ["same", number, "", None]
        self._described.add(number)
        kind, content = ("long", None) if too_long else self._contents(value, str(number))
        return [kind, number, name_of(self.class_of(value)), content]

    def _constant(self, value: Any) -> tuple[str, Any] | None:
        """Describes an immutable value, which needs no number. Returns None for any other."""
        match value:
            case Enum():
                return "enum", value.name
            case tuple() | frozenset():
                return "tuple", list(map(self._describe, value))
            case range() | slice():
                return "made", list(map(self._describe, (value.start, value.stop, value.step)))
            case np.integer() | np.floating() | np.bool_():
                return "made", [value.item()]
            case torch.device():
                return "made", [str(value)]
            case torch.dtype():
                return "named", str(value).replace(".", ":")
            case MethodType() if named(name_of(value.__func__)) is value.__func__:
                return "method", [name_of(value.__func__), self._describe(value.__self__)]
            case _ if callable(value) and not isinstance(value, nn.Module):
                return ("named", name_of(value)) if named(name_of(value)) is value else None
        return None

    def _added_constant(self, value: Any) -> tuple[str, Any] | None:
        """Describes the immutable values that format 1 did not support."""
        if type(value) is complex:
            return "made", [value.real, value.imag]
        bound = isinstance(value, MethodType | BuiltinMethodType)
        if bound and generators.is_generator(value.__self__):  # as in `self.draw = rng.normal`
            return "member", [value.__name__, self._describe(value.__self__)]
        return None

    def _contents(self, value: Any, key: str) -> tuple[str, Any]:
        match value:
            case Tensor() if is_storable(value):
                parts, form = take_apart(value)
                self.tensors.update(zip(_part_keys(key), parts, strict=False))
                return "parameter" if isinstance(value, nn.Parameter) else "tensor", form
            case np.ndarray() if value.dtype.char in _ARRAY_TYPES and value.dtype.isnative:
                shareable = value.flags.writeable and min(value.strides, default=0) >= 0
                tensor = torch.from_numpy(value if shareable else value.copy())
                self.tensors[key] = torch.view_as_real(tensor) if tensor.is_complex() else tensor
                return "array", "complex" if tensor.is_complex() else None
            case _ if generators.is_generator(value):
                self.tensors[key] = generators.state_of(value)
                return "random", self._pairs(self.attributes(value) if is_own_object(value) else {})
            case torch.Generator():
                self.tensors[key] = value.get_state()
                return "generator", value.device.type
            case list() | set() | deque():
                return "items", list(map(self._describe, value))
            case dict():
                factory = value.default_factory if isinstance(value, defaultdict) else None
                return "dict", [self._describe(factory), self._pairs(value)]
            case _ if is_own_object(value) or type(value).__module__.startswith(_WALKED_PACKAGES):
                return "object", self._pairs(self.attributes(value))
        return "opaque", value.__name__[:100] if isinstance(value, FunctionType) else None

    def _pairs(self, mapping: dict[Any, Any]) -> list[Any]:
        return [[self._describe(key), self._describe(item)] for key, item in mapping.items()]


def _part_keys(key: str) -> tuple[str, ...]:
    return key, f"{key}.1", f"{key}.2"
