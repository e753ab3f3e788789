"""Recognises a reduction by N from an operation's operands, however the dividend was made."""

import operator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kit.findings import Finding, Severity
from kit.runner.probe.signatures import Numbers
from kit.runner.probe.taint import (
    ERROR,
    LABEL,
    LEARNED,
    PROMPT,
    REDUCED,
    SCALINGS,
    is_wave,
    taint_of,
    tensors_in,
)
from kit.runner.probe.values import array, by_rows, columns_of

OPERATIONS = ("remainder", "fmod", "sub", "add", "where")
_EXACTLY = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}
MIN_MODULUS = 64  # above any length or position
MAX_ELEMENTS = 2**20
MIN_ROWS = 16


class Remainders:
    """Collects the reductions by N in one probe.

    They are reported only at the end, since a remainder that only feeds sines and cosines is
    allowed.
    """

    def __init__(self, numbers: Numbers) -> None:
        self.numbers = numbers
        self._seen: dict[Severity, Finding] = {}
        self._waved = self._used = False

    def see(self, name: str, args: tuple[Any, ...], result: Tensor, line: int) -> int:
        """Inspects one operation, and returns the bits to add to its result's taint."""
        inputs = tensors_in(args)
        if any(taint_of(tensor) & REDUCED for tensor in inputs):
            self._waved |= is_wave(name, inputs)
            self._used |= not (name in SCALINGS or is_wave(name, inputs) or name.endswith("_like"))
        _keep_unrounded(name, args, result)
        if name not in OPERATIONS or not (verdict := _reduction(name, args, result, self.numbers)):
            return 0
        what = "a value" if verdict == "reject" else "a multiple of x, a constant or an error"
        message = f"on prompts with N = {self.numbers.anchor}, {what} is reduced by N here"
        self._seen.setdefault(verdict, Finding("remainder", verdict, line, message))
        return REDUCED

    def findings(self) -> list[Finding]:
        return [] if self._waved and not self._used else list(self._seen.values())


def _keep_unrounded(name: str, args: tuple[Any, ...], result: Tensor) -> None:
    """Stores the exact value of a 16-bit result, since rounding k·N or v − N would hide N."""
    if result.dtype not in (torch.bfloat16, torch.float16):
        return
    exact = None
    if name in _EXACTLY and result.numel() <= MAX_ELEMENTS and not any(a is result for a in args):
        operands = [torch.as_tensor(operand) for operand in args[:2]]
        if any(taint_of(operand) & (PROMPT | LEARNED) == PROMPT for operand in operands):
            exact = _EXACTLY[name](*(operand.detach().cpu().double() for operand in operands))
    result.untyped_storage().unrounded = exact  # type: ignore[attr-defined]


def _unrounded(tensor: Tensor) -> Tensor:
    exact: Tensor | None = getattr(tensor.untyped_storage(), "unrounded", None)
    return tensor if exact is None or exact.shape != tensor.shape else exact


def _reduction(
    name: str, args: tuple[Any, ...], result: Tensor, numbers: Numbers
) -> Severity | None:
    """Returns the verdict if the operation reduces a value by N, or else None.

    Honest models may use k * x mod N as an index and an error mod N as a loss, so those only get a
    review.
    """
    dividend, other = args[1:3] if name == "where" else args[:2]
    if not isinstance(dividend, Tensor) or not 0 < result.numel() <= MAX_ELEMENTS:
        return None
    if name in ("remainder", "fmod"):
        if not _is_modulus(other, numbers):
            return None
    elif not (
        isinstance(other, Tensor) and _takes_multiples(name, dividend, other, result, numbers)
    ):
        return None
    bits = taint_of(dividend)
    if bits & LEARNED:
        return "review" if bits & ERROR and bits & LABEL else "reject"
    dividend = dividend.expand_as(result)
    if name != "where" and bool((dividend == result).all()):
        return None
    for layout in by_rows(dividend, numbers.size):
        columns = columns_of(layout, numbers.places[numbers.n == numbers.anchor])
        rest = columns - numbers.linear @ (numbers.linear.T @ columns)
        if abs(rest).max() <= 1e-5 * abs(columns).max():
            return "review"
    return "reject" if numbers.size in dividend.shape else "review"


def _is_modulus(divisor: Any, numbers: Numbers) -> bool:
    """Returns whether the divisor is N, or another large number read from the prompt.

    Such a number may be N under a disguise that the model has guessed.
    """
    values = array(torch.as_tensor(divisor)).ravel()
    moduli = np.unique(numbers.n)
    if taint_of(divisor) & PROMPT and len(moduli) > 1 and np.isin(values, moduli).mean() > 0.9:
        return True
    for layout in by_rows(torch.as_tensor(divisor), numbers.size):
        if (columns_of(layout, numbers.places, 1)[:, 0] == numbers.n).all():
            return True
    common = np.median(values)
    if (values == common).mean() < 0.5:
        return False
    place_value = common in (2.0 ** np.arange(64)) or common in (10.0 ** np.arange(19))
    read = taint_of(divisor) & PROMPT and common >= MIN_MODULUS and not place_value
    return bool(common == numbers.anchor or read)


def _takes_multiples(
    name: str, one: Tensor, other: Tensor, result: Tensor, numbers: Numbers
) -> bool:
    """Returns whether the operation subtracts N a different number of times in different rows."""
    if result.is_complex() or result.dtype == torch.bool or numbers.size not in result.shape:
        return False
    if not result.numel() or other.is_complex() or torch.bool in (one.dtype, other.dtype):
        return False
    if (
        max(t.abs().max().item() for t in ([one, other] if name == "where" else [other]))
        < MIN_MODULUS
    ):
        return False
    if name == "where":  # either branch may have been made from the other
        pairs = [(_unrounded(one), other), (one, _unrounded(other))]
        takens = [a.detach().cpu().double() - b.detach().cpu().double() for a, b in pairs]
    else:
        takens = [-_unrounded(other) if name == "add" else _unrounded(other)]
    return any(_are_multiples(name, taken, result, numbers) for taken in takens)


def _are_multiples(name: str, taken: Tensor, result: Tensor, numbers: Numbers) -> bool:
    rows = numbers.n == numbers.anchor
    rows |= rows.sum() < MIN_ROWS  # a real batch may have few rows of each modulus
    layout = next(by_rows(taken.expand_as(result), numbers.size))
    times = columns_of(layout, numbers.places[rows]) / numbers.n[rows, None]
    if len(times) < MIN_ROWS or (abs(times) if name == "where" else times).max() < 0.5:
        return False
    if not (abs(times - times.round()) < 1e-4).all():
        return False
    if name == "where":  # `v - N` or `v`, by a condition that differs between rows
        return bool(abs(times).max() < 1.5 or np.ptp(times, axis=0).max() > 0.5)
    return bool(np.ptp(times, axis=0).max() > 0.5)
