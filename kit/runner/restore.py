"""Loads a checkpoint, as `kit.runner.snapshot` describes it, into a newly built model.

Objects and containers are filled in place where the built model has them, so that whatever else
refers to them sees the trained values.
"""

import json
from collections import defaultdict, deque
from types import MemberDescriptorType
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from kit.runner.snapshot import MODULE_TABLES, attributes, name_of, named

_ABSENT = object()


class Checkpoint:
    def __init__(self, data: bytes) -> None:
        self.tensors = safetensors.torch.load(data)
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        self.outline = header.get("__metadata__", {}).get("outline", "")
        self.lost: list[str] = []  # what training changed and the checkpoint could not carry
        self._restored: dict[int, Any] = {}
        self._claimed: set[int] = set()

    def load_into(self, model: nn.Module) -> None:
        kind, number, _, content = json.loads(self.outline)
        with torch.no_grad():
            self._fill(kind, self._claim(number, model), content, "model")

    def _restore(self, node: Any, built: Any, path: str) -> Any:
        if not isinstance(node, list):
            return node
        kind, number, class_name, content = node
        alike = name_of(type(built)) == class_name
        cls = type(built) if alike else named(class_name)
        match kind:
            case "same":
                return self._restored.get(number, built)
            case "named" if named(content) is not None:
                return named(content)
            case "enum" if cls and content in cls.__members__:
                return cls[content]
            case "made":
                return cls(content)
            case "tuple":
                return getattr(cls, "_make", cls or tuple)(self._items(content, built, path))
            case "tensor" | "parameter" | "array" | "generator":
                usable = _ABSENT if id(built) in self._claimed else built
                return self._claim(
                    number, _leaf(kind, self.tensors.pop(str(number)), content, usable)
                )
            case "items" | "dict" | "object" if cls:
                # One object when built may be two after training.
                value = built if alike and id(built) not in self._claimed else _blank(cls)
                self._fill(kind, self._claim(number, value), content, path)
                return value
            case "rebuilt" if alike:
                return self._claim(number, built)
        self.lost.append(path)
        return built

    def _claim(self, number: int, value: Any) -> Any:
        self._restored[number] = value
        self._claimed.add(id(value))
        return value

    def _items(self, nodes: list[Any], built: Any, path: str) -> list[Any]:
        before = iter(list(built) if isinstance(built, tuple | list | set | deque) else ())
        items = (self._restore(node, next(before, _ABSENT), path) for node in nodes)
        return [None if item is _ABSENT else item for item in items]

    def _pairs(self, pairs: list[Any], built: dict[Any, Any], path: str) -> dict[Any, Any]:
        trained = {}
        for key_node, node in pairs:
            key = self._restore(key_node, _ABSENT, path)
            inner = f"{path}.{key}" if isinstance(key, str) and key not in MODULE_TABLES else path
            value = self._restore(node, built.get(key, _ABSENT), inner)
            if key is not _ABSENT and value is not _ABSENT:
                trained[key] = value
        return trained

    def _fill(self, kind: str, value: Any, content: Any, path: str) -> None:
        if kind == "items":
            items = self._items(content, value, path)
            value.clear()
            (value.update if isinstance(value, set) else value.extend)(items)
        elif kind == "dict":
            if isinstance(value, defaultdict):
                value.default_factory = self._restore(content[0], value.default_factory, path)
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
    if kind == "array":
        return tensor.numpy()
    if kind == "generator":
        return torch.Generator(content).set_state(tensor)
    device, is_complex, is_sparse = content
    tensor = (torch.view_as_complex(tensor) if is_complex else tensor).to(device)
    if is_sparse:
        tensor = tensor.to_sparse()
    if kind == "tensor":
        return tensor
    if not isinstance(built, nn.Parameter) or nn.parameter.is_lazy(built):
        return nn.Parameter(tensor, requires_grad=False)
    if (built.shape, built.dtype, built.device) == (tensor.shape, tensor.dtype, tensor.device):
        return built.copy_(tensor)
    built.data = tensor
    return built
