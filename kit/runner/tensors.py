"""Takes any tensor apart into the dense, real tensors that safetensors stores, and back again.

A complex tensor is stored as pairs, a sparse one as its values and indices, and a dtype that
safetensors lacks as integers with the same bits. The parts share the tensor's memory.
"""

import json
import warnings
from typing import Any

import torch
from torch import Tensor, nn

from kit.tensorfile import DTYPES, TensorInfo

_STORED = (
    *(torch.float64, torch.float32, torch.float16, torch.bfloat16),
    *(torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.bool),
)
_CODES = {name: code for code, (name, _) in DTYPES.items()}
_INTEGER_OF_SIZE = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def is_storable(tensor: Tensor) -> bool:
    """Returns whether the tensor can be saved.

    Call it before `take_apart` or `as_bytes`, since viewing a quantized tensor can crash torch.
    """
    return not (
        nn.parameter.is_lazy(tensor) or tensor.is_meta or tensor.is_nested or tensor.is_quantized
    )


def take_apart(tensor: Tensor) -> tuple[list[Tensor], dict[str, Any]]:
    """Returns the parts, values first, and the description that `put_together` needs."""
    tensor = tensor.detach()
    form: dict[str, Any] = {"device": tensor.device.type}
    values, indices = tensor, []
    match tensor.layout:
        case torch.sparse_coo:
            values, indices = tensor._values(), [tensor._indices()]
            form["coalesced"] = tensor.is_coalesced()
        case torch.sparse_csr | torch.sparse_bsr:
            values, indices = tensor.values(), [tensor.crow_indices(), tensor.col_indices()]
        case torch.sparse_csc | torch.sparse_bsc:
            values, indices = tensor.values(), [tensor.ccol_indices(), tensor.row_indices()]
    if indices:
        form |= {"layout": _name(tensor.layout), "shape": list(tensor.shape)}
    if values.dtype not in _STORED:
        form["dtype"] = _name(values.dtype)
    values = values.detach().to_dense().resolve_conj().resolve_neg()
    if values.is_complex():
        values = torch.view_as_real(values)
    elif values.dtype not in _STORED:
        values = values.view(_INTEGER_OF_SIZE[values.element_size()])
    return [values, *indices], form


def put_together(parts: list[Tensor], form: dict[str, Any]) -> Tensor:
    values, *indices = (part.to(form["device"]) for part in parts)
    if "dtype" in form:
        dtype = getattr(torch, form["dtype"])
        values = torch.view_as_complex(values) if dtype.is_complex else values.view(dtype)
    if not indices:
        return values
    layout, shape = getattr(torch, form["layout"]), form["shape"]
    if layout == torch.sparse_coo:
        return torch.sparse_coo_tensor(
            indices[0], values, shape, is_coalesced=form["coalesced"], check_invariants=False
        )
    return torch.sparse_compressed_tensor(
        indices[0], indices[1], values, shape, layout=layout, check_invariants=False
    )


def overwrite(built: Tensor, trained: Tensor) -> Tensor:
    """Gives `built` the trained value, in place wherever torch allows. Returns the result."""
    if dense := built.layout == trained.layout == torch.strided:
        fits = all(getattr(built, a) == getattr(trained, a) for a in ("shape", "dtype", "device"))
        if fits and built.is_contiguous() and (built.dtype in _STORED or built.is_complex()):
            return built.copy_(trained)  # which keeps the one block that cuDNN wants for an RNN
    trained = copied(trained)  # it may be a view of the checkpoint
    if dense:
        built.data = trained
        return built
    if all(getattr(built, a) == getattr(trained, a) for a in ("layout", "dtype", "device")):
        if built.is_sparse:
            built.data = trained
            return built
        return built.resize_as_sparse_(trained).copy_(trained)
    return nn.Parameter(trained, False) if isinstance(built, nn.Parameter) else trained


def copied(tensor: Tensor) -> Tensor:
    """Returns a copy of the tensor. Unlike `clone`, it works on dtypes such as uint4."""
    parts, form = take_apart(tensor)
    return put_together([part.clone() for part in parts], form)


def as_bytes(tensor: Tensor) -> Tensor:
    """Returns the tensor's raw bytes, for comparisons in which a NaN equals itself."""
    parts, _ = take_apart(tensor)
    flat = [p.contiguous().as_strided([p.numel()], [1]).view(torch.uint8) for p in parts]
    return torch.cat(flat) if len(flat) > 1 else flat[0]


def as_safetensors(parts: dict[str, Tensor], metadata: dict[str, str]) -> list[bytes | memoryview]:
    """Returns the pieces of a safetensors file, without copying what is already on the CPU.

    The library's writer makes two copies, and needs a third of tensors that share memory. For a
    large model, that can take longer than the checkpoint transfer is allowed.
    """
    header: dict[str, object] = {"__metadata__": metadata}
    pieces, end = [], 0
    for name, part in sorted(parts.items(), key=lambda item: -item[1].element_size()):  # aligned
        pieces.append(piece := as_bytes(part.cpu()).numpy().data)
        offsets = [end, end := end + len(piece)]
        code = _CODES[_name(part.dtype)]
        header[name] = {"dtype": code, "shape": part.shape, "data_offsets": offsets}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return [len(text).to_bytes(8, "little"), text, *pieces]


def view_of(body: memoryview, entry: TensorInfo) -> Tensor:
    """Returns one tensor of a safetensors file, without copying it. Never write to it."""
    dtype, data = getattr(torch, DTYPES[entry.dtype][0]), body[slice(*entry.data_offsets)]
    if not data:
        return torch.empty(entry.shape, dtype=dtype)
    with warnings.catch_warnings(action="ignore"):  # that the buffer is read-only
        return torch.frombuffer(data, dtype=dtype).reshape(entry.shape)


def in_single_precision(tensor: Tensor) -> Tensor:
    if tensor.is_complex():
        return tensor.to(torch.complex64)
    packed = tensor.dtype == torch.float4_e2m1fn_x2  # two numbers an element; torch has no cast
    return tensor.float() if tensor.is_floating_point() and not packed else tensor


def _name(constant: torch.dtype | torch.layout) -> str:
    return str(constant).removeprefix("torch.")
