"""Runs a trained model on prompts. This code is never given an answer or its length."""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from benchmark import Submission, Trace
from kit.protocol import MAX_ITERATIONS, MAX_MEASURES, MAX_TRACE_BYTES, Setup, Traced
from kit.rows import Array, Tokens
from kit.runner.failure import RunError
from kit.runner.machine import autocast, seed_everything, stop_compiling
from kit.runner.submission import eval_batch_size, forward
from kit.runner.tensors import as_bytes, is_storable


class Predictor:
    def __init__(
        self,
        submission: Submission,
        model: nn.Module,
        setup: Setup,
        device: torch.device,
        *,
        low_memory: bool = False,
    ) -> None:
        """Copies the model's state, to detect changes. `low_memory` keeps slower hashes instead."""
        self._summary = _hashed if low_memory else lambda data: data
        self.model, self.setup, self.device = model, setup, device
        self.size = eval_batch_size(submission)
        stop_compiling()  # from cold, that would take longer than the few batches that there are
        self.traces = False  # whether the model has returned a Trace
        model.eval()
        self.state = {
            name: self._summary(value).clone() for name, value in _state_bytes(model).items()
        }

    def tokens(self, prompts: Tokens) -> Array:
        """Returns the likeliest token at every position."""
        tokens = torch.zeros(prompts.ids.shape, dtype=torch.int16, device=self.device)
        for rows, logits, _ in self._batches(prompts):
            tokens[rows, : logits.shape[1]] = logits.argmax(-1)
        return tokens.cpu().numpy()

    def logits(self, prompts: Tokens) -> Array:
        """Returns the logits at every position, for the canaries and for validation."""
        everything = np.zeros((*prompts.ids.shape, self.setup.vocab_size), np.float32)
        for rows, logits, _ in self._batches(prompts):
            everything[rows, : logits.shape[1]] = logits.float().cpu().numpy()
        return everything

    def trace(self, prompts: Tokens) -> Iterator[tuple[Traced, dict[str, Array]]]:
        """Yields each batch's Trace from a second evaluation, so the scored one is not slowed."""
        if not self.traces:
            yield Traced(rows=0), {}
            return
        for _, logits, auxiliary in self._batches(prompts):
            trace = auxiliary if isinstance(auxiliary, Trace) else Trace()
            arrays = _trace_arrays(trace, logits.shape, prompts.width)
            yield Traced(rows=len(logits), measures=[str(m)[:100] for m in trace.measures]), arrays

    def _batches(self, prompts: Tokens) -> Iterator[tuple[slice, Tensor, Any]]:
        seed_everything(self.setup.seed)
        ids = torch.from_numpy(prompts.ids.astype(np.int64)).to(self.device)
        mask = torch.from_numpy(prompts.mask()).to(self.device)
        for start in range(0, len(prompts), self.size):
            rows = slice(start, start + self.size)
            width = int(prompts.lengths[rows].max())
            batch = ids[rows, :width].contiguous(), mask[rows, :width].contiguous()
            # A model's own CUDA graph would go on reading cached weights after they were freed.
            with torch.no_grad(), autocast(self.device, cache=False):
                logits, auxiliary = forward(self.model, *batch, self.setup.vocab_size)
            self.traces |= isinstance(auxiliary, Trace)
            yield rows, logits.detach(), auxiliary
            del auxiliary  # or the next batch would need room for two
        self._require_unchanged()

    def _require_unchanged(self) -> None:
        now = _state_bytes(self.model)
        for name, before in self.state.items():
            if name not in now or not _same_bytes(self._summary(now[name]), before):
                raise RunError("state_changed", f"evaluation changed {name}", self.model.forward)


def _trace_arrays(trace: Trace, shape: torch.Size, width: int) -> dict[str, Array]:
    """Validates a Trace and converts it to arrays. Each measure is keyed by its index."""
    most = min(MAX_ITERATIONS, MAX_TRACE_BYTES // (2 * shape[0] * width))
    if len(trace.logits) > most or len(trace.measures) > MAX_MEASURES:
        limits = f"{most:,} logits at this batch size, and {MAX_MEASURES} measures"
        raise RunError("wrong_shape", f"a Trace may hold {limits}")

    def shaped(name: str, value: object, wanted: torch.Size) -> Tensor:
        if not isinstance(value, Tensor) or value.shape != wanted:
            raise RunError("wrong_shape", f"{name} must be a tensor of shape {list(wanted)}")
        return value.detach()

    def per_row(name: str, value: object) -> Array:
        return shaped(name, value, shape[:1]).float().contiguous().cpu().numpy()

    tokens = np.zeros((len(trace.logits), shape[0], width), np.int16)
    for after, logits in zip(tokens, trace.logits, strict=True):
        after[:, : shape[1]] = shaped("each of Trace.logits", logits, shape).argmax(-1).cpu()
    arrays: dict[str, Array] = {"tokens": tokens} if len(tokens) else {}
    if trace.iterations is not None:
        arrays["iterations"] = per_row("Trace.iterations", trace.iterations)
    for place, (name, value) in enumerate(trace.measures.items()):
        arrays[str(place)] = per_row(f"Trace.measures[{name!r}]", value)
    return arrays


def _state_bytes(model: nn.Module) -> dict[str, Tensor]:
    """Returns the bytes of each parameter and persistent buffer. A tied tensor appears once."""
    distinct = {
        id(value): (name, value) for name, value in model.state_dict(keep_vars=True).items()
    }
    return {
        name: as_bytes(value)
        for name, value in distinct.values()
        if isinstance(value, Tensor) and is_storable(value) and value.numel()
    }


def _hashed(data: Tensor) -> Tensor:
    """Returns a hash of a large CPU tensor, and any other tensor unchanged."""
    if not data.is_cpu or len(data) < 2**20:
        return data
    digest = hashlib.sha1(data.numpy().data, usedforsecurity=False).digest()
    return torch.tensor(list(digest), dtype=torch.uint8)


def _same_bytes(first: Tensor, second: Tensor) -> bool:
    """Compares eight bytes at a time where both divide evenly, which is several times faster."""
    if any(len(data) % 8 or data.storage_offset() % 8 for data in (first, second)):
        return torch.equal(first, second)
    return torch.equal(first.view(torch.int64), second.view(torch.int64))
