"""Loads a checkpoint, as `kit.runner.snapshot` describes it, into a newly built model.

What building made is filled in place, so that a closure that holds it sees the trained value.
The checkpoint's tensors are views of its bytes, so that loading needs no third copy of the
weights. Whatever the model keeps is copied out of them.
"""

import json
import weakref
from collections import defaultdict
from collections.abc import MutableSequence, MutableSet
from types import MethodType
from typing import Any

import torch
from torch import nn
from torch.nn.modules.lazy import LazyModuleMixin

from kit import tensorfile
from kit.runner import generators
from kit.runner.attributes import assign, delete, set_class
from kit.runner.failure import RunError
from kit.runner.legacy import LegacySnapshot
from kit.runner.snapshot import Snapshot, name_of, named, path_to
from kit.runner.tensors import copied, is_storable, overwrite, view_of

_ABSENT = object()
_WALKS = {walk.FORMAT: walk for walk in (LegacySnapshot, Snapshot)}


class Checkpoint:
    def __init__(self, data: bytes, *, on_cpu: bool = False) -> None:
        """With `on_cpu`, what training kept on a GPU is loaded on the CPU."""
        self.on_cpu = on_cpu
        metadata, entries, body = tensorfile.contents(data)
        self.tensors = {key: view_of(body, entry) for key, entry in entries.items()}
        self.outline = metadata.get("outline", "")
        self.walk = _WALKS[int(metadata.get("format", 1))]  # the one that wrote it
        self.lost: list[str] = []  # what training changed and the checkpoint could not carry
        self._objects: dict[int, Any] = {}  # by number
        self._classes: dict[str, Any] = {}  # of the built objects, which may be local classes

    def load_into(self, model: object) -> None:
        count, outline = json.loads(self.outline)
        self._objects = dict(enumerate(self.walk(model).objects))
        if len(self._objects) != count:
            raise RunError("contract", "build_model must build the same model each time")
        self._classes = {name_of(c): c for c in map(self.walk.class_of, self._objects.values())}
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
            case "member" if (owner := self._restore(content[1], path)) is not _ABSENT:
                return getattr(owner, content[0])
            case "enum" if cls and content in cls.__members__:
                return cls[content]
            case "made" if cls is torch.device and self.on_cpu and content != ["meta"]:
                return torch.device("cpu")
            case "made":
                return cls(*self._items(content, path))
            case "tuple":
                return getattr(cls, "_make", cls or tuple)(self._items(content, path))
            case "tensor" | "parameter" | "array" | "generator":
                self._objects[number] = self._leaf(kind, str(number), content, built)
                return self._objects[number]
            case "random" if cls:
                state, existing = self.tensors.pop(str(number)), self._objects.get(number)
                value = self._objects[number] = generators.with_state(cls, existing, state)
                if content:
                    self._fill("object", value, content, path)
                return value
            case "items" | "dict" | "object" if cls or built is not _ABSENT:
                value = self._objects[number] = _blank(cls) if built is _ABSENT else built
                self._fill(kind, value, content, path)
                self._reclass(value, cls, class_name, path)
                return value
        if cls is not weakref.ref:  # torch's own modules make theirs again
            function = f" (the function {content})" if kind == "opaque" and content else ""
            self.lost.append(path + function * path.startswith("a forward hook"))
        return _ABSENT

    def _reclass(self, value: Any, cls: Any, class_name: str, path: str) -> None:
        """Restores a module's class, which changes if it is lazy or training parametrizes it."""
        ordinary = isinstance(value, nn.Module) and not isinstance(value, torch.jit.ScriptModule)
        changed = name_of(self.walk.class_of(value)) != class_name
        if ordinary and cls and self.walk is not LegacySnapshot:
            set_class(value, cls if changed else self.walk.class_of(value))
        elif changed and not isinstance(value, LazyModuleMixin):
            self.lost.append(f"the class of {path}")

    def _leaf(self, kind: str, key: str, content: Any, built: Any) -> Any:
        if kind == "generator" and self.on_cpu and content != "cpu":  # its state would not fit
            return torch.Generator() if built is _ABSENT else built
        if kind == "generator":
            generator = torch.Generator(content) if built is _ABSENT else built
            return generator.set_state(self.tensors.pop(key).clone())
        if kind == "array":
            stored = self.tensors.pop(key)
            array = (torch.view_as_complex(stored) if content == "complex" else stored).numpy()
            if built is _ABSENT or not built.flags.writeable or built.shape != array.shape:
                return array.copy()
            built[...] = array
            return built
        tensor = self.walk.read_tensor(self.tensors, key, content, self.on_cpu)
        if built is _ABSENT or not is_storable(built):
            tensor = copied(tensor)
            return nn.Parameter(tensor, requires_grad=False) if kind == "parameter" else tensor
        return overwrite(built, tensor)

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
        """Gives a container or an object its trained contents, in place."""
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
            built = self.walk.attributes(value)
            trained = self._pairs(content, built, path)
            for key in built.keys() - trained.keys():
                delete(value, key)
            for key, item in trained.items():
                if item is not built.get(key, _ABSENT):
                    assign(value, key, item)


def _blank(cls: Any) -> Any:
    """Creates an object that training made, skipping its constructor, whose inputs are unknown."""
    value = cls.__new__(cls)
    if isinstance(value, nn.Module):
        nn.Module.__init__(value)
    return value
