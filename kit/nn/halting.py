"""Rules for when to stop looping. Tensors have the iteration axis first: `[I, B, ...]`."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from kit.nn.blocks import masked_mean


class Halting(NamedTuple):
    weights: Tensor  # [I, B], summing to 1 for each row
    iterations: Tensor  # [B], from 1
    cost: Tensor  # [B], to be penalised


def act(halt_logits: Tensor, epsilon: float = 0.01) -> Halting:
    """Adaptive Computation Time. The cost is the iterations plus the remainder."""
    probabilities = halt_logits.float().sigmoid()
    iterations = first_true(probabilities.cumsum(0) >= 1 - epsilon)
    number = _numbers(probabilities)
    earlier = probabilities * (number < iterations)
    remainder = 1 - earlier.sum(0)
    return Halting(earlier + remainder * (number == iterations), iterations, iterations + remainder)


def ponder(halt_logits: Tensor, prior: float) -> Halting:
    """PonderNet. `iterations` is a draw; the cost is the KL to a geometric prior of that rate."""
    logits = halt_logits.float()
    log_p = _log_halting(logits)
    log_prior = _log_halting(torch.full_like(logits, prior).logit())
    iterations = first_true(torch.rand_like(logits) < logits.sigmoid())
    return Halting(log_p.exp(), iterations, (log_p.exp() * (log_p - log_prior)).sum(0))


def _log_halting(logits: Tensor) -> Tensor:
    """Returns the log of λᵢ·∏(1 − λⱼ) over j < i. The last iteration always halts."""
    survived = F.pad(F.logsigmoid(-logits[:-1]).cumsum(0), (0, 0, 1, 0))
    return survived + F.pad(F.logsigmoid(logits[:-1]), (0, 0, 0, 1))


def most_confident(logits: Tensor, slots: Tensor, *, per_row: bool) -> Tensor:
    """Returns the iteration that is surest of its own answer, for each row or for the batch.

    That is the one whose decoded answer has the lowest cross-entropy.
    """
    surprise = masked_mean(-logits.float().log_softmax(-1).amax(-1), slots)
    if not per_row:
        surprise = surprise.mean(1, keepdim=True).expand_as(surprise)
    return surprise.argmin(0) + 1


def first_true(flags: Tensor) -> Tensor:
    """Returns each row's first flagged iteration, counting from 1, or else the last."""
    return (flags.cumsum(0) == 0).sum(0).add(1).clamp_max(len(flags))


def after(values: Tensor, iterations: Tensor) -> Tensor:
    """Returns each row's value after its own number of iterations, or after the last one."""
    index = iterations.clamp_max(len(values)) - 1
    return values.take_along_dim(index.view(1, -1, *[1] * (values.ndim - 2)), 0)[0]


def _numbers(values: Tensor) -> Tensor:
    return torch.arange(1, len(values) + 1, device=values.device)[:, None]
