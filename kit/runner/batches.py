"""Makes training batches from rows that stay on the device.

Every shape is worked out on the host from the rows' lengths, so nothing is ever read back from
the device. Many batches are gathered at once, across epochs if need be, which leaves a few
slices as the cost of one step.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from benchmark import IGNORED
from kit.rows import Array, Rows, Tokens
from kit.runner.machine import is_cuda

TOKENS_PER_GATHER = 2**18


class Batch(NamedTuple):
    ids: Tensor  # [B, L], as wide as its longest row
    mask: Tensor  # [B, L]
    labels: Tensor  # flat: [n]. Otherwise [B, K], padded with -100
    positions: Tensor  # flat: [n], into B * L. Otherwise [B, K], into L, padded with -1


class Batches:
    def __init__(self, rows: Rows, device: torch.device) -> None:
        self.rows, self.device = rows, device
        self.ids = self._upload(rows.prompts.ids.astype(np.int16))
        self.mask = self._upload(rows.prompts.mask())
        labels = np.where(rows.answers.mask(), rows.answers.ids.astype(np.int16), IGNORED)
        self.labels = self._upload(labels)
        self.positions = self._upload(rows.answer_positions())

    def stream(self, size: int, seed: int, *, flat: bool, alike: bool = False) -> Iterator[Batch]:
        """Yields batches for ever: reshuffled each epoch, the last partial one dropped.

        With `alike`, every batch is as wide as the longest row of all.
        """
        count = max(1, TOKENS_PER_GATHER // (size * self.rows.prompts.width))
        per_epoch = len(self.rows) // size
        generator = np.random.default_rng(seed)
        while True:
            epochs = [
                generator.permutation(len(self.rows))[: per_epoch * size]
                for _ in range(max(1, count // per_epoch))
            ]
            order = np.concatenate(epochs).reshape(-1, size)
            for start in range(0, len(order), count):
                yield from self._gather(order[start : start + count], flat, alike)

    def whole(self, *, flat: bool) -> Batch:
        """Returns all the rows as one batch."""
        return next(self._gather(np.arange(len(self.rows))[None], flat))

    def _gather(self, order: Array, flat: bool, alike: bool = False) -> Iterator[Batch]:
        def widths_of(tokens: Tokens) -> Array:
            if alike:
                return np.full(len(order), tokens.width)
            return np.asarray(tokens.lengths[order].max(1), np.int64)

        widths = widths_of(self.rows.prompts)
        answer_lengths = self.rows.answers.lengths[order]
        index = self._upload(order.ravel())
        ids, mask, labels, positions = (
            table.index_select(0, index).view(*order.shape, -1)
            for table in (self.ids, self.mask, self.labels, self.positions)
        )
        ids, labels, positions = ids.long(), labels.long(), positions.long()
        if flat:
            slots = np.arange(labels.shape[-1]) < answer_lengths[..., None]
            valid = self._upload(np.flatnonzero(slots))
            positions += self._upload(widths[:, None] * np.arange(order.shape[1]))[..., None]
            sizes = answer_lengths.sum(1).tolist()
            targets = [t.view(-1).index_select(0, valid).split(sizes) for t in (labels, positions)]
        else:
            targets = [_trim(t, widths_of(self.rows.answers)) for t in (labels, positions)]
        return map(Batch, _trim(ids, widths), _trim(mask, widths), *targets)

    def _upload(self, array: Array) -> Tensor:
        tensor = torch.from_numpy(array)
        if is_cuda(self.device):
            # A copy from pageable memory would wait for every queued kernel.
            return tensor.pin_memory().to(self.device, non_blocking=True)
        return tensor.to(self.device)


def _trim(batches: Tensor, widths: Array) -> list[Tensor]:
    """Cuts each batch to its own width, with one copy for each distinct width."""
    cut = {w: batches[..., :w].contiguous() for w in set(widths.tolist())}
    return [cut[w][i] for i, w in enumerate(widths.tolist())]
