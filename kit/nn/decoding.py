"""Better answers from a trained model: LoopCD, and a vote among samples.

LoopCD moves the last iteration's prediction away from an earlier, weaker one.
"""

import math

import torch
from torch import Tensor

from kit.nn.halting import after
from kit.nn.prompts import NEVER


def contrast(last: Tensor, reference: Tensor, strength: float | Tensor) -> Tensor:
    """Extrapolates from `reference` past `last`. They may be logits or hidden states."""
    return last + strength * (last - reference)


def contrast_adaptive(last: Tensor, reference: Tensor, most: float) -> Tensor:
    """Applies `contrast` more strongly where the two likeliest tokens are closer."""
    first, second = last.float().softmax(-1).topk(2).values.split(1, -1)
    return contrast(last, reference, most * (1 - (first - second)))


def contrast_plausible(last: Tensor, reference: Tensor, weight: float, cut: float = 0.1) -> Tensor:
    """log p − weight·log p_reference, among tokens at least `cut` times as likely as the best."""
    log_p, log_reference = (logits.float().log_softmax(-1) for logits in (last, reference))
    plausible = log_p >= log_p.amax(-1, keepdim=True) + math.log(cut)
    return torch.where(plausible, log_p - weight * log_reference, NEVER)


def majority_vote(samples: Tensor, slots: Tensor) -> Tensor:
    """Returns the logits of each row's commonest whole answer, from [samples, B, L, vocab]."""
    answers = samples.argmax(-1) * slots
    votes = torch.stack([(answers == answer).all(-1).sum(0) for answer in answers])
    return after(samples, votes.argmax(0) + 1)
