"""Tracks each tensor's taint: bits that record where its contents came from.

The bits are kept on the tensor's storage, so that views share them.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

PROMPT = 1
LABEL = 2
LEARNED = 4  # has met a parameter or a random number
WAVE = 8  # has been through a sine or a cosine
ERROR = 16  # a learned value minus a given one: its square is a loss, whatever it equals
DECODED = 32  # learned digits turned into a number by code
MULTIPLIED = 64  # made from a product of two such numbers
SQUARED = 128  # made from the square of one, which may be a single digit
SYNTHETIC = 256  # made from a product of integers that came from neither prompt nor label
REDUCED = 512  # a remainder by N, perhaps scaled

SCALINGS = frozenset(["add", "cat", "clone", "div", "mul", "neg", "stack", "sub", "to_copy"])
_NUMBER = DECODED | PROMPT
_PRODUCTS = frozenset(["mul", "bmm", "mm", "convolution", "pow"])
_LOOKUPS = ("embedding", "gather", "index", "index_select")
_KEEP_NUMBERS = frozenset(
    """add bmm cat clamp clamp_max clamp_min clone constant_pad_nd copy cumsum div embedding
    fft_c2r fft_r2c flip floor floor_divide gather index index_select mm mul mv remainder roll round
    stack sub sum to_copy unsafe_view where""".split()  # noqa: SIM905
)


def is_plain(value: object) -> bool:
    """Returns whether the value is an ordinary dense tensor, whose storage can hold a taint."""
    return (
        isinstance(value, Tensor)
        and type(value).__torch_dispatch__ is Tensor.__torch_dispatch__  # it holds its own values
        and not torch.nn.parameter.is_lazy(value)
        and value.layout == torch.strided
        and not (value.is_nested or value.is_meta or value.is_quantized)
    )


def tensors_in(values: Iterable[Any]) -> list[Tensor]:
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, list | tuple):
            found += [item for item in value if isinstance(item, Tensor)]
    return found


def taint_of(value: object) -> int:
    if not isinstance(value, Tensor):
        return 0
    if not is_plain(value):
        return LEARNED
    bits: int = getattr(value.untyped_storage(), "taint", 0)
    return bits | LEARNED if value.requires_grad else bits


def mark(tensor: Tensor, bits: int) -> None:
    if is_plain(tensor):
        tensor.untyped_storage().taint = bits  # type: ignore[attr-defined]


def is_wave(name: str, inputs: list[Tensor]) -> bool:
    return name in ("sin", "cos", "polar") or (name == "exp" and inputs[0].is_complex())


def derive(name: str, inputs: list[Tensor]) -> int:
    """Returns the taint of an operation's result."""
    if name.endswith("_like") or name.startswith("new_"):
        return 0
    taints = list(map(taint_of, inputs))
    bits = 0
    for each in taints:
        bits |= each
    if name not in SCALINGS:
        bits &= ~REDUCED
    if is_wave(name, inputs):
        return bits & ~DECODED | WAVE
    if name in ("mul", "prod") and not bits & (PROMPT | LABEL) and _are_digits(name, inputs):
        return bits | SYNTHETIC
    if not bits & LEARNED:
        return bits
    if name in ("mean", "sqrt", "rsqrt"):  # it was part of a norm
        bits &= ~SQUARED
    if name == "sub" and len(inputs) == 2 and inputs[0].shape != inputs[1].shape:
        bits &= ~DECODED  # distances between positions
    if name in ("sub", "rsub", "mse_loss") and not all(each & LEARNED for each in taints):
        return bits & ~DECODED | ERROR
    operands = taints * 2 if name == "pow" else taints
    if name in _PRODUCTS and len(operands) > 1 and _NUMBER & operands[0] & operands[1] == _NUMBER:
        alone = name == "pow" or inputs[0].is_set_to(inputs[1])  # a spectrum squared convolves
        return bits | (SQUARED if alone and not inputs[0].is_complex() else MULTIPLIED)
    if name not in _KEEP_NUMBERS or any(each & (LEARNED | DECODED) == LEARNED for each in taints):
        bits &= ~DECODED
    if name in _LOOKUPS and not taints[0] & DECODED:  # a digit's code is no longer a number
        bits &= ~DECODED
    if bits & PROMPT and name == "argmax":
        return bits | DECODED
    if name in ("mul", "mm", "mv", "bmm") and len(inputs) == 2:
        for chances, weights in (inputs, inputs[::-1]):
            if not taint_of(weights) and (taint_of(chances) & PROMPT or chances.ndim > 1):
                return bits | _expectation(chances, weights)
    return bits


def _are_digits(name: str, inputs: list[Tensor]) -> bool:
    return len(inputs) == (2 if name == "mul" else 1) and all(
        t.dtype in (torch.int32, torch.int64) and len(t.flatten()[:4096].unique()) >= 4
        for t in inputs
    )


def _expectation(chances: Tensor, weights: Tensor) -> int:
    """Returns the taint for probabilities weighted by digits, place values or digit products."""
    if not (weights.numel() and chances.numel()) or weights.is_complex() or chances.is_complex():
        return 0
    values = weights.flatten()[:4096].float().unique().tolist()
    if len(values) < 3 or not all(value.is_integer() and value >= 0 for value in values):
        return 0
    if chances.min() < 0 or chances.max() > 1.001:
        return 0
    if values in (list(range(len(values))), [2**k for k in range(min(len(values), 64))]):
        return DECODED
    digits = range(min(257, round(values[-1] ** 0.5) + 1))
    return MULTIPLIED if set(values) == {a * b for a in digits for b in digits} else 0
