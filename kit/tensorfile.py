"""Reads the header of a safetensors file that is in memory.

The library's reader copies every tensor, which doubles the memory that a checkpoint takes.
"""

import math
from typing import Annotated, NamedTuple

from pydantic import BaseModel, Field, ValidationError

# Maps a dtype's name in safetensors to its name in torch and its size in bytes.
DTYPES = {
    "BOOL": ("bool", 1),
    "BF16": ("bfloat16", 2),
    "C64": ("complex64", 8),
    "F8_E4M3": ("float8_e4m3fn", 1),
    "F8_E4M3FNUZ": ("float8_e4m3fnuz", 1),
    "F8_E5M2": ("float8_e5m2", 1),
    "F8_E5M2FNUZ": ("float8_e5m2fnuz", 1),
    "F8_E8M0": ("float8_e8m0fnu", 1),
    **{f"F{bits}": (f"float{bits}", bits // 8) for bits in (16, 32, 64)},
    **{f"I{bits}": (f"int{bits}", bits // 8) for bits in (8, 16, 32, 64)},
    **{f"U{bits}": (f"uint{bits}", bits // 8) for bits in (8, 16, 32, 64)},
}
MAX_DIMENSIONS = 64  # as in NumPy. It bounds the work of multiplying a forged shape


class TensorInfo(BaseModel):
    dtype: str
    shape: list[Annotated[int, Field(ge=0, lt=2**63)]] = Field(max_length=MAX_DIMENSIONS)
    data_offsets: tuple[int, int]


class _Header(BaseModel, extra="allow"):
    __pydantic_extra__: dict[str, TensorInfo]
    metadata: dict[str, str] = Field({}, alias="__metadata__")


class Contents(NamedTuple):
    metadata: dict[str, str]
    entries: dict[str, TensorInfo]
    body: memoryview  # into which the entries' offsets point


def contents(data: bytes) -> Contents:
    """Parses a safetensors file without copying its tensors.

    Raises ValueError unless the tensors' shapes account for every byte after the header.
    """
    start = 8 + int.from_bytes(data[:8], "little")
    if start > len(data):
        raise ValueError("its header is cut short")
    try:
        header = _Header.model_validate_json(data[8:start], strict=True)
    except ValidationError:
        raise ValueError("its header is not that of a safetensors file") from None
    entries, body, reached = header.__pydantic_extra__, memoryview(data)[start:], 0
    for entry in sorted(entries.values(), key=lambda entry: entry.data_offsets):
        if entry.dtype not in DTYPES:
            raise ValueError("a tensor has an unknown dtype")
        end = reached + math.prod(entry.shape) * DTYPES[entry.dtype][1]
        if entry.data_offsets != (reached, end):
            raise ValueError("a tensor's shape does not match its place in the file")
        reached = end
    if reached != len(body):
        raise ValueError("its tensors do not fill the file")
    return Contents(header.metadata, entries, body)
