"""The checkpoint: everything reachable from the model that a fresh process needs to be it.

The walk follows modules, containers and the submission's own objects. Tensors and arrays go into
safetensors, once each, where the judge counts them. The rest is a JSON outline in the header:
a plain value stands for itself and anything else is `[kind, number, content]`. The number lets a
second reference, `["same", number, null]`, find the first.

Functions, classes, globals and other libraries' objects are `["rebuilt", ...]`: they keep the
value that building the model again gives them, so they carry nothing out of training.
"""

import json
from collections import deque
from enum import Enum
from types import SimpleNamespace
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from kit.protocol import Message, Note
from kit.runner.submission import MODULE_NAME

MAX_ITEMS = 10_000  # in one container or string; longer ones are usually logs

_PLAIN = (type(None), bool, int, float, str)
_COLLECTIONS: dict[str, Any] = {"list": list, "set": set, "deque": deque}
_BOOKKEEPING = frozenset(vars(nn.Module())) - {"_parameters", "_buffers", "_modules"}
_REBUILT = ["rebuilt", 0, None]
_ABSENT = object()


def _is_walked(value: object) -> bool:
    own = type(value).__module__.split(".")[0] in (MODULE_NAME, "kit")
    plain_object = own and hasattr(value, "__dict__") and not isinstance(value, Enum | type)
    return plain_object or isinstance(value, nn.Module | SimpleNamespace)


def _is_key(key: object) -> bool:
    return all(map(_is_key, key)) if isinstance(key, tuple) else type(key) in _PLAIN


def _entries(value: Any) -> dict[Any, Any]:
    """The part of a dict, or of an object's attributes, that the outline describes."""
    if isinstance(value, dict):
        return {key: item for key, item in value.items() if _is_key(key)}
    if isinstance(value, torch.jit.ScriptModule):  # keeps its state in C++
        own = [*value.named_parameters(recurse=False), *value.named_buffers(recurse=False)]
        return dict(own) | dict(value.named_children())
    skipped = _BOOKKEEPING if isinstance(value, nn.Module) else ()
    return {
        key: item
        for key, item in vars(value).items()
        if key not in skipped and not isinstance(item, RemovableHandle)
    }


class Snapshot:
    """Taking one copies nothing, so an oversized model is refused before it costs memory."""

    def __init__(self, model: nn.Module) -> None:
        self.tensors: dict[str, Tensor] = {}
        self.left_out: list[str] = []
        self._numbers: dict[int, tuple[int, object]] = {}  # holds each value, so its id is its own
        self.outline = self._describe(model, "model")
        self.elements = sum(t.numel() for t in self.tensors.values())
        self.tensor_bytes = sum(t.numel() * t.element_size() for t in self.tensors.values())

    def notes(self) -> list[Message]:
        return [
            Note(text=f"{path[:200]} has over {MAX_ITEMS:,} items; evaluation gets it as built.")
            for path in self.left_out[:3]
        ]

    def save(self) -> bytes:
        copies = {
            key: tensor.to_dense().to("cpu", copy=True, memory_format=torch.contiguous_format)
            for key, tensor in self.tensors.items()
        }
        outline = json.dumps(self.outline, separators=(",", ":"))
        return safetensors.torch.save(copies, {"outline": outline})

    def _describe(self, value: Any, path: str) -> Any:
        if isinstance(value, np.number | np.bool_):
            value = value.item()
        if isinstance(value, str | tuple | list | set | deque | dict) and len(value) > MAX_ITEMS:
            self.left_out.append(path)
            return _REBUILT
        if type(value) in _PLAIN:
            return value
        if isinstance(value, tuple):
            return ["tuple", 0, [self._describe(item, path) for item in value]]
        if id(value) in self._numbers:
            return ["same", self._numbers[id(value)][0], None]
        number = len(self._numbers) + 1
        self._numbers[id(value)] = number, value
        if isinstance(value, Tensor) and not nn.parameter.is_lazy(value):
            tensor = value.detach()
            if tensor.is_complex():
                tensor = torch.view_as_real(tensor.resolve_conj())
            self.tensors[str(number)] = tensor
            kind = "parameter" if isinstance(value, nn.Parameter) else "tensor"
            return [kind, number, [value.device.type, value.is_complex(), value.is_sparse]]
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            self.tensors[str(number)] = torch.from_numpy(np.require(value, requirements=["C", "W"]))
            return ["array", number, None]
        if isinstance(value, torch.Generator):
            self.tensors[str(number)] = value.get_state()
            return ["generator", number, value.device.type]
        for kind, collection in _COLLECTIONS.items():
            if isinstance(value, collection):
                return [kind, number, [self._describe(item, path) for item in value]]
        if isinstance(value, dict) or _is_walked(value):
            pairs = [
                [self._describe(key, path), self._describe(item, _join(path, key))]
                for key, item in _entries(value).items()
            ]
            return ["dict" if isinstance(value, dict) else "object", number, pairs]
        return _REBUILT


def _join(path: str, key: object) -> str:
    return path if key in ("_parameters", "_buffers", "_modules") else f"{path}.{key}"


class Checkpoint:
    def __init__(self, data: bytes) -> None:
        self.tensors = safetensors.torch.load(data)
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        self.outline = header.get("__metadata__", {}).get("outline", "")
        self._restored: dict[int, Any] = {}
        self._claimed: set[int] = set()

    def load_into(self, model: nn.Module) -> None:
        with torch.no_grad():
            self._restore(json.loads(self.outline), model)

    def _restore(self, node: Any, built: Any) -> Any:
        """The trained value, made out of the freshly built one where that keeps references."""
        if not isinstance(node, list):
            return node
        kind, number, content = node
        if kind in ("same", "rebuilt"):
            return self._restored.get(number, built)
        if kind == "tuple":
            items = self._items(content, built)
            if isinstance(built, torch.Size):
                return torch.Size(items)
            return built._make(items) if hasattr(built, "_make") else tuple(items)
        if id(built) in self._claimed:  # one object when built, two after training
            built = _ABSENT
        if kind in _COLLECTIONS:
            value = built if isinstance(built, _COLLECTIONS[kind]) else _COLLECTIONS[kind]()
            self._claim(number, value)
            items = self._items(content, built)
            value.clear()
            (value.update if kind == "set" else value.extend)(items)
        elif kind == "dict":
            value = self._claim(number, built if isinstance(built, dict) else {})
            self._fill(value, _entries(value), content)
        elif kind == "object" and isinstance(built, torch.jit.ScriptModule):
            value = self._claim(number, built)
            for key, child in content:
                if isinstance(item := self._restore(child, getattr(built, key)), Tensor):
                    setattr(built, key, item)
        elif kind == "object" and _is_walked(built):
            value = self._claim(number, built)
            self._fill(vars(value), _entries(value), content)
        elif kind == "object":  # first made during training: its class is not ours to call
            value = built
        else:
            value = self._claim(number, _leaf(kind, self.tensors.pop(str(number)), content, built))
        return value

    def _claim(self, number: int, value: Any) -> Any:
        self._restored[number] = value
        self._claimed.add(id(value))
        return value

    def _items(self, nodes: list[Any], built: Any) -> list[Any]:
        before = iter(list(built) if isinstance(built, tuple | list | set | deque) else ())
        items = (self._restore(node, next(before, _ABSENT)) for node in nodes)
        return [None if item is _ABSENT else item for item in items]

    def _fill(self, target: dict[Any, Any], built: dict[Any, Any], pairs: list[Any]) -> None:
        trained = {}
        for key_node, node in pairs:
            key = self._restore(key_node, _ABSENT)
            trained[key] = self._restore(node, built.get(key, _ABSENT))
        for key in built:
            del target[key]
        target.update({key: value for key, value in trained.items() if value is not _ABSENT})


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
