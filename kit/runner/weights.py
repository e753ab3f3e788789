"""Saves and loads a model's `state_dict` as safetensors, for exports and for `--from`."""

import safetensors.torch
import torch
from torch import Tensor, nn

from kit.runner.failure import RunError
from kit.runner.tensors import is_storable

MAX_NAMED = 5


def save(model: nn.Module) -> bytes:
    """Returns the state as safetensors.

    A tied tensor is written under each of its names, as `load_state_dict` expects.
    """
    tensors = {
        name: value.to_dense().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, value in model.state_dict().items()
        if isinstance(value, Tensor) and is_storable(value)
    }
    return safetensors.torch.save(tensors, {"format": "pt"})


def load(model: nn.Module, data: bytes) -> list[str]:
    """Loads the tensors whose names the model has. Returns notes on the others."""
    state = model.state_dict()
    own = {_uncompiled(name): name for name in state}
    given = {_uncompiled(name): value for name, value in safetensors.torch.load(data).items()}
    if not (shared := {own[name]: given[name] for name in own if name in given}):
        raise RunError("contract", "--from: the two models have no weight of the same name")
    try:
        for name, value in shared.items():
            if (layout := state[name].layout) != torch.strided:
                shared[name] = value.to_sparse(layout=layout)
        model.load_state_dict(shared, strict=False)
    except RuntimeError as error:
        raise RunError("contract", f"--from: {error}") from None
    left = {
        "These keep their initial values, as the earlier run lacks them": own.keys() - given,
        "These weights of the earlier run have no place in the model": given.keys() - own,
    }
    return [f"{what}: {_listed(sorted(names))}." for what, names in left.items() if names]


def _uncompiled(name: str) -> str:
    return name.replace("_orig_mod.", "")


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - MAX_NAMED} more" if names[MAX_NAMED:] else ""
    return ", ".join(name[:200] for name in names[:MAX_NAMED]) + more
