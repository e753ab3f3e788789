"""How release 0.1.0 built and walked a model, for loading the checkpoints that it wrote.

A checkpoint names objects by their place in a walk of the built model. So its walk must be repeated
exactly, without anything that later releases added. `tests/checkpoints/` holds real examples.
"""

from collections import deque
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from kit.runner.attributes import plain_attributes
from kit.runner.snapshot import Snapshot, is_own_object


class LegacySnapshot(Snapshot):
    FORMAT = 1

    @staticmethod
    def place(model: nn.Module, device: torch.device) -> None:
        """Casts the model as 0.1.0 did, which made its complex tensors real before training."""
        model.to(device=device, dtype=torch.float32)

    @staticmethod
    def attributes(value: Any) -> dict[str, Any]:
        if isinstance(value, torch.jit.ScriptModule):
            own = [*value.named_parameters(recurse=False), *value.named_buffers(recurse=False)]
            return dict(own) | dict(value.named_children())
        return plain_attributes(value)

    @staticmethod
    def class_of(value: object) -> type:
        return type(value)

    def _added_constant(self, value: Any) -> None:
        return None

    def _contents(self, value: Any, key: str) -> tuple[str, Any]:
        match value:
            case Tensor() if not (nn.parameter.is_lazy(value) or value.is_meta):
                tensor = value.detach().resolve_conj().to_dense()
                self.tensors[key] = torch.view_as_real(tensor) if tensor.is_complex() else tensor
                kind = "parameter" if isinstance(value, nn.Parameter) else "tensor"
                return kind, [value.device.type, value.is_complex(), value.is_sparse]
            case np.ndarray() if value.dtype.kind in "biuf":
                return super()._contents(value, key)
            case torch.Generator() | list() | set() | deque() | dict():
                return super()._contents(value, key)
            case _ if is_own_object(value):
                return "object", self._pairs(self.attributes(value))
        return "opaque", None

    @staticmethod
    def read_tensor(stored: dict[str, Tensor], key: str, content: Any, on_cpu: bool) -> Tensor:
        device, is_complex, is_sparse = content
        tensor = stored.pop(key)
        tensor = (torch.view_as_complex(tensor) if is_complex else tensor).to(
            "cpu" if on_cpu else device
        )
        return tensor.to_sparse() if is_sparse else tensor
