"""Numbers as bits, for models that work in binary. Nothing here waits for the device."""

import torch
from torch import Tensor

MAX_BITS = 63
MAX_POWER = 18  # of ten, in 63 bits
UNLIKELY = 1e-9  # the odds of a digit that no candidate has


def to_bits(numbers: Tensor, width: int) -> Tensor:
    """Returns the bits of `[B]` integers as `[B, width]` floats, the lowest bit first."""
    places = torch.arange(width, device=numbers.device).clamp_max(MAX_BITS)
    return ((numbers[:, None] >> places) & 1).float()


def from_bits(bits: Tensor) -> Tensor:
    """Returns the likeliest integer, given the chance that each of its bits is 1."""
    places = torch.arange(bits.shape[1], device=bits.device)
    return ((bits > 0.5).long() << places).sum(1)


def digit_logits(bits: Tensor, places: int) -> Tensor:
    """Turns the chances of `[B, width]` bits into `[B, places, 10]` logits for decimal digits.

    The candidates are the likeliest integer and those that differ from it in one bit. A digit's
    logit is the log of the summed odds of the candidates that have it, so gradients reach the bits.
    """
    device, width = bits.device, bits.shape[1]
    likeliest = from_bits(bits)[:, None]
    candidates = torch.cat([likeliest, likeliest ^ (1 << torch.arange(width, device=device))], 1)
    doubt = torch.minimum(bits, 1 - bits)
    odds = torch.cat([torch.ones_like(bits[:, :1]), doubt / (1 - doubt)], 1)
    powers = 10 ** torch.arange(places, device=device).clamp_max(MAX_POWER)
    digits = candidates[:, None] // powers[:, None] % 10
    totals = odds.new_full((len(bits), places, 10), UNLIKELY)
    return totals.scatter_add(2, digits, odds[:, None].expand_as(digits)).log()
