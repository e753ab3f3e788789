"""Recognises tables of residues and of digit products, whatever the modulus."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from kit.rows import Array

WINDOW = 16
DEGREE = 4  # x², x³, x⁴, and any polynomial of them
MAX_LANES = 16
MAX_LENGTH = 256
INDEPENDENT = 8  # numbers that are all squares by luck once in 4**8


def table_in_state(values: Array) -> str | None:
    """Like `table_in`, but also finds a table stored as the argmax of each row or column."""
    axes = {0, values.ndim - 1} if values.ndim > 1 and values.size else ()
    kinds = [table_in(values), *(table_in(values.argmax(axis), chosen=True) for axis in axes)]
    return next(filter(None, kinds), None)


def table_in(values: Array, *, chosen: bool = False) -> str | None:
    """Describes the table that the array holds, or returns None.

    `chosen` says that the values are the indices of a one-hot table.
    """
    if values.size < WINDOW or not (values.flat[:WINDOW] % 1 == 0).any():
        return None
    if kind := _digit_products(values, chosen):
        return kind
    for axis, length in enumerate(values.shape):
        if length >= WINDOW:
            lanes = np.moveaxis(values, axis, -1)[..., :MAX_LENGTH]
            lanes = lanes.reshape(-1, lanes.shape[-1])[:MAX_LANES]
            whole = ((lanes == lanes.round()) & (abs(lanes) < 2**50)).all(1)
            if whole.any() and _are_residues(lanes[whole].astype(np.int64)):
                return "the residues of powers of evenly spaced numbers"
    return None


def squares_in(values: Array, moduli: Iterable[tuple[int, int]]) -> str | None:
    """Describes the values if they are all squares modulo one of `moduli`, in any order.

    That is unlikely by chance, since only one number in four is a square modulo a product of two
    primes.
    """
    distinct = np.unique(values.ravel()[: 16 * MAX_LENGTH])
    if len(distinct) < WINDOW or distinct[0] < 0 or (distinct % 1).any():
        return None
    wrapped = distinct[np.sqrt(distinct) % 1 > 0].tolist()
    for p, q in moduli if len(wrapped) >= WINDOW else ():
        squares = (pow(int(value), prime // 2, prime) < 2 for value in wrapped for prime in (p, q))
        if distinct[-1] < p * q and all(squares) and _are_independent(map(int, wrapped)):
            return f"{len(distinct)} different squares modulo {p * q}"
    return None


def _are_independent(values: Iterable[int]) -> bool:
    """Returns whether enough of the values would be squares modulo N independently.

    If 2 is a square modulo N then so are all its powers, so a list of place values counts once.
    """
    implied = [1]  # the products of the values that have counted so far
    for value in values:
        if not any(math.isqrt(value * other) ** 2 == value * other for other in implied):
            implied += [value * other for other in implied]
        if len(implied) >= 2**INDEPENDENT:
            return True
    return False


def _are_residues(lanes: Array) -> bool:
    """Returns whether a lane holds a polynomial's values modulo some M.

    A polynomial's high differences are zero, so those of its residues are multiples of M.
    """
    windows = sliding_window_view(lanes, WINDOW, 1).reshape(-1, WINDOW)
    divisors = np.gcd.reduce(np.diff(windows, DEGREE + 1), 1)
    fits = divisors > np.ptp(windows, axis=1).clip(6)
    for window, divisor in zip(windows[fits], divisors[fits].tolist(), strict=True):
        # Patterns of period 2, 3 and 4 have such differences too; k * i mod M is a DFT's index.
        core = divisor // np.gcd(divisor, 2**20 * 3**12)
        if core >= 7 and len(set(window)) >= 4 and (np.diff(window, 2) % core).any():
            return True
    return False


def _digit_products(values: Array, chosen: bool) -> str | None:
    radix = round(values.size**0.5)
    if radix * radix != values.size or radix > 256:
        return None
    products = np.multiply.outer(*[np.arange(radix)] * 2).ravel()
    # As plain numbers, a * b and a * b mod r are also the phases of Fourier features.
    forms = [products // radix, *([products, products % radix] if chosen else [])]
    if any((values.ravel() == form).all() for form in forms):
        return f"products of two digits in radix {radix}"
    return None
