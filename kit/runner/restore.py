"""Loads a checkpoint, as `kit.runner.snapshot` describes it, into a newly built model.

What building made is filled in place, so that a closure that holds it sees the trained value.
"""

import json
import weakref
from collections import defaultdict
from collections.abc import MutableSequence, MutableSet
from types import MemberDescriptorType, MethodType
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn.modules.lazy import LazyModuleMixin

from kit.runner.failure import RunError
from kit.runner.snapshot import Snapshot, attributes, name_of, named, path_to

_ABSENT = object()


class Checkpoint:
    def __init__(self, data: bytes) -> None:
        self.tensors = safetensors.torch.load(data)
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        self.outline = header.get("__metadata__", {}).get("outline", "")
        self.lost: list[str] = []  # what training changed and the checkpoint could not carry
        self._objects: dict[int, Any] = {}  # by number
        self._classes: dict[str, Any] = {}  # of the built objects, which may be local classes

    def load_into(self, model: nn.Module) -> None:
        count, outline = json.loads(self.outline)
        self._objects = dict(enumerate(Snapshot(model).objects))
        if len(self._objects) != count:
            raise RunError("contract", "build_model must build the same model each time")
        self._classes = {name_of(type(value)): type(value) for value in self._objects.values()}
        with torch.no_grad():
            self._restore(outline, "model")

    def _restore(self, node: Any, path: str) -> Any:
        if not isinstance(node, list):
            return node
        kind, number, class_name, content = node
        cls = self._classes.get(class_name) or named(class_name)
        built = self._objects.get(number, _ABSENT)
        match kind:
            case "same":
                return built
            case "opaque" | "long" if built is not _ABSENT:
                if isinstance(built, MutableSequence | MutableSet | dict):
                    self.lost.append(path)
                return built
            case "named" if named(content) is not None:
                return named(content)
            case "method" if (owner := self._restore(content[1], path)) is not _ABSENT:
                return MethodType(named(content[0]), owner)
            case "enum" if cls and content in cls.__members__:
                return cls[content]
            case "made":
                return cls(*self._items(content, path))
            case "tuple":
                return getattr(cls, "_make", cls or tuple)(self._items(content, path))
            case "tensor" | "parameter" | "array" | "generator":
                self._objects[number] = _leaf(kind, self.tensors.pop(str(number)), content, built)
                return self._objects[number]
            case "items" | "dict" | "object" if cls or built is not _ABSENT:
                value = self._objects[number] = _blank(cls) if built is _ABSENT else built
                if name_of(type(value)) != class_name and not isinstance(value, LazyModuleMixin):
                    self.lost.append(f"the class of {path}")
                self._fill(kind, value, content, path)
                return value
        if cls is not weakref.ref:  # torch's own modules make theirs again
            self.lost.append(path)
        return _ABSENT

    def _items(self, nodes: list[Any], path: str) -> list[Any]:
        items = (self._restore(node, path) for node in nodes)
        return [None if item is _ABSENT else item for item in items]

    def _pairs(self, pairs: list[Any], built: dict[Any, Any], path: str) -> dict[Any, Any]:
        trained = {}
        for key_node, node in pairs:
            key = self._restore(key_node, path)
            if (value := self._restore(node, path_to(key, path))) is _ABSENT:
                value = built.get(key, _ABSENT)
            if key is not _ABSENT and value is not _ABSENT:
                trained[key] = value
        return trained

    def _fill(self, kind: str, value: Any, content: Any, path: str) -> None:
        if kind == "items":
            value.clear()
            (value.update if isinstance(value, set) else value.extend)(self._items(content, path))
        elif kind == "dict":
            if isinstance(value, defaultdict):
                [value.default_factory] = self._items(content[:1], path)
            trained = self._pairs(content[1], value, path)
            value.clear()
            for key, item in trained.items():
                value[key] = item
        else:
            built = attributes(value)
            trained = self._pairs(content, built, path)
            for key in built.keys() - trained.keys():
                object.__delattr__(value, key)
            for key, item in trained.items():
                if item is not built.get(key, _ABSENT):
                    _assign(value, key, item)


def _blank(cls: Any) -> Any:
    """An instance for what training made: its constructor's arguments are not known."""
    value = cls.__new__(cls)
    if isinstance(value, nn.Module):
        nn.Module.__init__(value)
    return value


def _assign(owner: Any, key: str, value: Any) -> None:
    """Past any `__setattr__`, which may be frozen or have effects that training already had."""
    if isinstance(owner, torch.jit.ScriptModule):
        setattr(owner, key, value)
    elif isinstance(slot := getattr(type(owner), key, None), MemberDescriptorType):
        slot.__set__(owner, value)
    else:
        vars(owner)[key] = value


def _leaf(kind: str, tensor: Tensor, content: Any, built: Any) -> Any:
    if kind == "generator":
        return (torch.Generator(content) if built is _ABSENT else built).set_state(tensor)
    if kind == "array":
        if built is _ABSENT or not built.flags.writeable or built.shape != tensor.shape:
            return tensor.numpy()
        built[...] = tensor.numpy()
        return built
    device, is_complex, is_sparse = content
    tensor = (torch.view_as_complex(tensor) if is_complex else tensor).to(device)
    if is_sparse:
        tensor = tensor.to_sparse()
    if built is _ABSENT or nn.parameter.is_lazy(built):
        return nn.Parameter(tensor, requires_grad=False) if kind == "parameter" else tensor
    fits = (built.shape, built.dtype, built.device) == (tensor.shape, tensor.dtype, tensor.device)
    if fits and not is_sparse and built.is_contiguous():
        return built.copy_(tensor)  # which keeps the one block that cuDNN wants for an RNN
    built.data = tensor
    return built
