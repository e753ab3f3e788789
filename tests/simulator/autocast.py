"""Autocast for the simulated device, from the lists of operations in torch's own header."""

import re
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from simulator.device import NAME, tensors_in

_HEADER = Path(torch.__file__).parent / "include/ATen/autocast_mode.h"
_KEY = "AutocastPrivateUse1"
_LIBRARIES = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")


def _is_cast(value):
    cast = isinstance(value, Tensor) and value.device.type == NAME and value.is_floating_point()
    return cast and value.dtype != torch.float64


def _lower(_):
    return torch.get_autocast_dtype(NAME)


def _widest(args):
    wide = any(_is_cast(t) and t.dtype == torch.float32 for t in tensors_in(args))
    return torch.float32 if wide else _lower(args)


_POLICIES = {
    "LOWER_PRECISION_FP": _lower,
    "FP32": lambda _: torch.float32,
    "FP32_SET_OPT_DTYPE": lambda _: torch.float32,
    "PROMOTE": _widest,
}


def _cast(value, dtype):
    if isinstance(value, list | tuple):
        return [_cast(item, dtype) for item in value]
    return value.to(dtype) if _is_cast(value) else value


@torch.compiler.disable
def _run(operation, policy, *args, **kwargs):
    dtype = policy(args)
    with torch._C._ExcludeDispatchKeyGuard(
        torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, _KEY))
    ):
        return operation(*_cast(args, dtype), **{k: _cast(v, dtype) for k, v in kwargs.items()})


def install():
    operations, others = _LIBRARIES
    others.fallback(torch.library.fallthrough_kernel, _KEY)
    header = _HEADER.read_text()
    for name, policy in _POLICIES.items():
        listed = re.search(rf"#define AT_FORALL_{name}\(_\)(.*?)\n\n", header, re.S)[1]
        for base, overload in re.findall(r"_\((\w+)(?:, (\w+))?\)", listed):
            operation = getattr(getattr(torch.ops.aten, base), overload or "default")
            operations.impl(operation, partial(_run, operation, policy), _KEY)
