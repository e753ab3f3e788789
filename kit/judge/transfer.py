"""Receives checkpoints, predictions and probe results from a runner, and validates them."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from kit import tensorfile
from kit.findings import RULES
from kit.judge.limits import MIB
from kit.judge.result import GradingError
from kit.judge.sandbox import Sandbox
from kit.protocol import (
    MAX_HEADER_BYTES,
    MAX_ITERATIONS,
    MAX_MEASURES,
    MAX_TRACE_BYTES,
    Ask,
    Blob,
    Probe,
    ProbeResult,
    Traced,
    Trained,
)
from kit.rows import Array, Tokens

MAX_ELEMENT_BYTES = 8
TRANSFER_BYTES_PER_SECOND = 50 * MIB


class TracedBatch(NamedTuple):
    rows: slice
    tokens: Array  # [iterations, rows, width]
    iterations: Array | None
    measures: dict[str, Array]


def checkpoint(sandbox: Sandbox, trained: Trained) -> tuple[bytes, int]:
    """Receives the checkpoint, and returns it with its number of elements.

    Raises GradingError if it is malformed or over the parameter cap.
    """
    cap = sandbox.host.limits.elements
    too_large = GradingError(
        "checkpoint_too_large",
        f"a checkpoint may hold {cap:,} elements and {MAX_HEADER_BYTES // MIB} MiB of plain "
        "attributes; keep learned state in tensors and long logs off the model",
    )
    if trained.tensor_bytes > cap * MAX_ELEMENT_BYTES:
        raise too_large
    sandbox.deadline += trained.tensor_bytes / TRANSFER_BYTES_PER_SECOND
    _, data = sandbox.receive(Blob, trained.tensor_bytes + MAX_HEADER_BYTES, too_large)
    try:
        # Refused before parsing, and so that announcing a large checkpoint buys no time.
        if len(data) - 8 - int.from_bytes(data[:8], "little") != trained.tensor_bytes:
            raise ValueError("it is not the size that was announced")
        elements = sum(math.prod(each.shape) for each in tensorfile.contents(data).entries.values())
    except ValueError as error:
        raise GradingError("bad_checkpoint", f"the checkpoint is malformed: {error}") from None
    if elements > cap:
        message = f"the checkpoint holds {elements:,} elements; the cap is {cap:,}"
        raise GradingError("too_many_parameters", message)
    return data, elements


def unscored_tensors(sandbox: Sandbox) -> bytes:
    """Receives tensors that no score depends on, up to the size of the largest checkpoint."""
    most = sandbox.host.limits.elements * MAX_ELEMENT_BYTES + MAX_HEADER_BYTES
    sandbox.deadline += most / TRANSFER_BYTES_PER_SECOND
    return sandbox.receive(Blob, most)[1]


def run_probe(
    sandbox: Sandbox, probe: Probe, arrays: dict[str, Array]
) -> tuple[ProbeResult, Array | None]:
    """Sends a probe. Returns its result, and the model's tokens if it gave any."""
    shape = arrays["rows.prompts.ids"].shape
    sandbox.send(probe, safetensors.numpy.save(arrays))
    with _well_formed():
        report, data = sandbox.receive(ProbeResult, _room(shape, np.int16))
        if not all(finding.rule in RULES for finding in report.findings):
            raise ValueError
        return report, _array(_tensors(data)["tokens"], "I16", np.int16, shape) if data else None


def tokens(sandbox: Sandbox, prompts: Tokens) -> Array:
    """Returns the model's likeliest token at each position of the prompts."""
    return _ask(sandbox, Ask(want="tokens"), prompts, "I16", np.int16, prompts.ids.shape)


def logits(sandbox: Sandbox, prompts: Tokens, vocab_size: int) -> Array:
    shape = (*prompts.ids.shape, vocab_size)
    return _ask(sandbox, Ask(want="logits"), prompts, "F32", np.float32, shape)


def trace(sandbox: Sandbox, prompts: Tokens) -> Iterator[TracedBatch]:
    """Yields the model's Trace of each batch, or nothing if the model returns no Trace."""
    sandbox.send(Ask(want="trace"), safetensors.numpy.save(prompts.arrays("prompts")))
    done = 0
    while done < len(prompts):
        with _well_formed():
            room = MAX_TRACE_BYTES + (1 + MAX_MEASURES) * _room((len(prompts),), np.float32)
            traced, data = sandbox.receive(Traced, room)
            if not (traced.rows or done):
                return
            if not 0 < traced.rows <= len(prompts) - done:
                raise ValueError
            batch = _traced_batch(traced, _tensors(data), done, prompts.width)
        yield batch
        done += traced.rows


def _traced_batch(traced: Traced, tensors: dict[str, Any], first: int, width: int) -> TracedBatch:
    def per_row(name: str) -> Array:
        return _array(tensors[name], "F32", np.float32, (traced.rows,))

    tokens = np.zeros((0, traced.rows, width), np.int16)
    if "tokens" in tensors:
        count = min(MAX_ITERATIONS, len(tensors["tokens"]["data"]) // (2 * traced.rows * width))
        tokens = _array(tensors["tokens"], "I16", np.int16, (count, traced.rows, width))
    return TracedBatch(
        rows=slice(first, first + traced.rows),
        tokens=tokens,
        iterations=per_row("iterations") if "iterations" in tensors else None,
        measures={name: per_row(str(place)) for place, name in enumerate(traced.measures)},
    )


def _ask(
    sandbox: Sandbox, ask: Ask, prompts: Tokens, code: str, dtype: Any, shape: tuple[int, ...]
) -> Array:
    sandbox.send(ask, safetensors.numpy.save(prompts.arrays("prompts")))
    with _well_formed():
        _, data = sandbox.receive(Blob, _room(shape, dtype))
        return _array(_tensors(data)[ask.want], code, dtype, shape)


@contextmanager
def _well_formed() -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError):
        raise GradingError("protocol", "it sent the judge malformed predictions") from None


def _room(shape: tuple[int, ...], dtype: Any) -> int:
    """Returns the most bytes that a safetensors file of one such array may take."""
    return int(math.prod(shape) * np.dtype(dtype).itemsize + 1024)


def _array(tensor: dict[str, Any], code: str, dtype: Any, shape: tuple[int, ...]) -> Array:
    if (tensor["dtype"], tuple(tensor["shape"])) != (code, shape):
        raise ValueError
    return np.frombuffer(tensor["data"], dtype).reshape(shape)


def _tensors(data: bytes) -> dict[str, Any]:
    """Parses safetensors. The library checks that the shapes account for every byte."""
    try:
        return dict(safetensors.deserialize(data))
    except safetensors.SafetensorError as error:
        raise ValueError(str(error)[:200]) from None
