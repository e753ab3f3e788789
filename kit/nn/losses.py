"""Losses for a model that is given its `labels`, `[B, L]`, and works out its loss in `forward`."""

import torch
from torch import Tensor

from benchmark import IGNORED, TokenLossBatch
from kit.nn.blocks import masked_mean


def row_losses(logits: Tensor, labels: Tensor) -> Tensor:
    """Returns each row's mean cross-entropy over its answer: [..., B, L, vocab] to [..., B]."""
    index = labels.clamp_min(0).expand(logits.shape[:-1])[..., None]
    picked = logits.float().log_softmax(-1).gather(-1, index)[..., 0]
    return masked_mean(-picked, labels != IGNORED)


def rows_right(logits: Tensor, labels: Tensor) -> Tensor:
    """Returns a mask of the rows whose whole answer is right."""
    return ((logits.argmax(-1) == labels) | (labels == IGNORED)).all(-1)


def own_loss(batch: TokenLossBatch) -> Tensor:
    """The `token_training_loss` of a model that returns its loss as `auxiliary`."""
    return torch.as_tensor(batch.auxiliary)
