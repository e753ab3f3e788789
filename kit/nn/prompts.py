"""Reading a prompt, and putting an answer where the kit looks for it.

Nothing here waits for the device, so all of it can be replayed as a CUDA graph.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from benchmark import IGNORED, ModelSpec

N_MARK, X_MARK, T_MARK, ANS_MARK, ZERO = 2, 3, 4, 5, 7  # tokens; digit d is ZERO + d
MAX_DEPTH = 256
NEVER = -1e4  # a logit


class Fields(NamedTuple):
    n: Tensor  # [B, places]: digits, the last one first, filled up with zeros
    x: Tensor  # [B, places]
    length: Tensor  # [B]: how many digits N has
    depth: Tensor  # [B]: T


def places_of(spec: ModelSpec) -> int:
    """Returns the most digits that N can have."""
    return max(1, (spec.max_seq_len - 4) // 2)


def read_fields(ids: Tensor, mask: Tensor, places: int) -> Fields:
    """Returns the digits of N and x, the length of N, and T."""
    n_at, x_at, t_at = (_first(ids == mark) for mark in (N_MARK, X_MARK, T_MARK))
    depth = to_number(_between(ids, t_at, mask.sum(1, keepdim=True), 3)).clamp(1, MAX_DEPTH)
    n, x = _between(ids, n_at, x_at, places), _between(ids, x_at, t_at, places)
    return Fields(n, x, (x_at - n_at - 1).flatten(), depth)


def read_answer(labels: Tensor, mask: Tensor, places: int) -> Tensor:
    """Returns the digits in `labels`, in the form in which `read_fields` gives those of x."""
    return _between(labels, _first(labels != IGNORED) - 1, mask.sum(1, keepdim=True), places)


def to_number(digits: Tensor) -> Tensor:
    return (digits * 10 ** torch.arange(digits.shape[-1], device=digits.device)).sum(-1)


def write_answer(digits: Tensor, mask: Tensor, spec: ModelSpec) -> Tensor:
    """Converts digit logits, [B, places, 10] with the last digit first, to [B, L, vocab]."""
    place = from_end(mask).clamp_max(digits.shape[1] - 1)
    spread = digits.gather(1, place[..., None].expand(-1, -1, 10))
    return F.pad(spread, (ZERO, spec.vocab_size - ZERO - 10), value=NEVER)


def from_end(mask: Tensor) -> Tensor:
    """Returns each position's distance from the end of its prompt, where the answer is read."""
    return mask.sum(1, keepdim=True) - mask.cumsum(1)


def steps_needed(ids: Tensor, mask: Tensor, *, product: bool = False) -> Tensor:
    """Returns each row's T.

    For a prompt without T, it returns the length of the last operand, or with `product` the product
    of both operands' lengths.
    """
    symbols, marks = ids >= ZERO, (ids == X_MARK).cumsum(1)
    second = marks >= marks[:, -1:].clamp_min(1)
    lengths = (symbols & ~second).sum(1), (symbols & second).sum(1)
    length = torch.where(second.any(1), lengths[1], lengths[0])
    if product:
        length = length * lengths[0].clamp_min(1)
    depth = read_fields(ids, mask, 1).depth
    return torch.where((ids == T_MARK).any(1), depth, length.clamp(1, MAX_DEPTH))


def answer_slots(ids: Tensor, mask: Tensor) -> Tensor:
    """Returns a [B, L] mask of where the answer may lie.

    That is after ANS, or else the last positions, as many as N has digits.
    """
    blank = (ids == ANS_MARK).cumsum(1) > (ids == ANS_MARK).long()
    length = torch.where(
        (ids == T_MARK).any(1), read_fields(ids, mask, 1).length, (ids >= ZERO).sum(1)
    )
    return mask & torch.where(blank.any(1, keepdim=True), blank, from_end(mask) < length[:, None])


def _first(marked: Tensor) -> Tensor:
    return marked.byte().argmax(1, keepdim=True)


def _between(ids: Tensor, start: Tensor, end: Tensor, places: int) -> Tensor:
    index = end - 1 - torch.arange(places, device=ids.device)
    return ((ids.gather(1, index.clamp_min(0)) - ZERO) * (index > start)).clamp(0, 9)
