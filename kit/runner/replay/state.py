"""The state that a training pass can read, and a quick way to see that it has changed."""

import json
import sys
from collections import deque
from collections.abc import Iterable
from itertools import chain
from operator import is_
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from kit.runner.machine import is_cuda
from kit.runner.snapshot import Snapshot, path_to
from kit.runner.submission import MODULE_NAME
from kit.runner.tensors import as_bytes


def file_names() -> dict[str, Any]:
    return vars(sys.modules[MODULE_NAME])


def reachable(model: nn.Module) -> Snapshot:
    """Describes the model, the file's globals and its loss. It copies no tensor."""
    names = {name: value for name, value in file_names().items() if not name.startswith("__")}
    return Snapshot({"model": model, "loss": names["SUBMISSION"].token_training_loss} | names)


def what_changed(old: Snapshot, new: Snapshot) -> str | None:
    """Returns the name of a plain value that differs between the snapshots, or None."""
    if old.outline == new.outline:
        return None
    return _first_difference(json.loads(old.outline)[1], json.loads(new.outline)[1], "")[1:]


def _first_difference(old: Any, new: Any, path: str) -> str:
    match old, new:
        case (["object", _, _, olds], ["object", _, _, news]) | (
            ["dict", _, _, [_, olds]],
            ["dict", _, _, [_, news]],
        ):
            for (key, a), (other, b) in zip(olds, news, strict=False):
                if key == other and json.dumps(a) != json.dumps(b):
                    return _first_difference(a, b, path_to(key, path))
    return path or ".a global"


class Fixed:
    """The state that a graph treats as constant: Python values, CPU arrays and tensor addresses.

    `change` runs before each replay, so it compares by identity, and takes microseconds.
    """

    def __init__(self, model: nn.Module) -> None:
        self.model, self.state = model, reachable(model)
        self.views = [file_names().values(), *map(_view, self.state.objects)]
        self.values = list(chain.from_iterable(self.views))
        self.tensors = [value for value in self.state.objects if isinstance(value, Tensor)]
        self.addresses = list(map(Tensor.data_ptr, self.tensors))
        on_host = (t for t in self.state.tensors.values() if t.numel() and not is_cuda(t.device))
        self.on_host = [(tensor, as_bytes(tensor).clone()) for tensor in on_host]

    def change(self) -> str | None:
        """Describes what has changed since the recording, or returns None."""
        values = list(chain.from_iterable(self.views))
        same = len(values) == len(self.values)
        if not (same and all(map(is_, values, self.values))):
            if not (same and all(map(_is_same, values, self.values))):
                name = (
                    what_changed(self.state, reachable(self.model)) or "an attribute of the model"
                )
                return f"{name} changes"
            self.values = values
        if self.addresses != list(map(Tensor.data_ptr, self.tensors)):
            return "the .data of a tensor is replaced"
        if not all(torch.equal(as_bytes(now), before) for now, before in self.on_host):
            return "an array on the CPU changes"
        return None


def _view(value: object) -> Iterable[object]:
    """Returns a live view of what an object holds."""
    if isinstance(value, dict):
        return value.values()
    if isinstance(value, list | set | deque):
        return value
    return () if isinstance(value, ModuleType) else getattr(value, "__dict__", {}).values()


def _is_same(a: object, b: object) -> bool:
    return a is b or (isinstance(a, int | float | str) and type(a) is type(b) and a == b)
