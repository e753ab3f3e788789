"""Collects the extras of a local run: each row's answer, the model's Trace and the checkpoint.

The server asks for none of it.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from kit.data.answers import correct_rows
from kit.data.dataset import LADDER_PREFIXES, Dataset
from kit.judge import transfer
from kit.judge.result import GradingError
from kit.judge.sandbox import Sandbox
from kit.protocol import MAX_MEASURES
from kit.rows import Array, Rows

TRAIN_ROWS_SCORED = 2048


def split_of(ladder: str, depth: int) -> str:
    """Returns the name of the split that holds a ladder's rung."""
    return f"{LADDER_PREFIXES[ladder]}{depth}"


def questions(dataset: Dataset) -> dict[str, Rows]:
    """Returns the rows that evaluation asks: scored splits, some training rows and the rungs."""
    rungs = {split_of(n, t): rows for n, at in dataset.ladders.items() for t, rows in at.items()}
    return dataset.scored | {"train": dataset.train.spread(TRAIN_ROWS_SCORED)} | rungs


@dataclass(frozen=True)
class TraceSummary:
    """A summary of a model's `benchmark.Trace` over one split."""

    accuracy: list[float]  # after each iteration; a batch that stopped keeps its last answers
    iterations: Array | None  # [rows]: how many each used; NaN where its batch did not say
    measures: dict[str, float]  # means over the rows


@dataclass
class RunDetails:
    """What a run produced besides its result. The caller makes one, and grading fills it in."""

    tracing: bool = True
    # By split: one token for each position.
    predicted: dict[str, Array] = field(default_factory=dict)
    traces: dict[str, TraceSummary] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)  # of work that no budget covers
    checkpoint: bytes = b""

    def trace(self, sandbox: Sandbox, asked: dict[str, Rows], task: str | None) -> None:
        for split, rows in asked.items():
            if not (trace := summarise(transfer.trace(sandbox, rows.prompts), rows, task)):
                return
            self.traces[split] = trace


def summarise(
    batches: Iterable[transfer.TracedBatch], rows: Rows, task: str | None
) -> TraceSummary | None:
    """Summarises a split's traces one batch at a time. Returns None if there are no batches."""
    counts, traced, iterations, seen = [], 0, None, False
    measures = defaultdict[str, list[Array]](list)
    for batch in batches:
        part, seen = rows[batch.rows], True
        if len(batch.tokens):
            counts.append([correct_rows(part, tokens, task).sum() for tokens in batch.tokens])
            traced += len(part)
        if batch.iterations is not None:
            if iterations is None:
                iterations = np.full(len(rows), np.nan, np.float32)
            iterations[batch.rows] = batch.iterations
        for name, values in batch.measures.items():
            measures[name].append(values)
        if len(measures) > MAX_MEASURES:
            raise GradingError("wrong_shape", f"a Trace may hold {MAX_MEASURES} measures")
    longest = max(map(len, counts), default=0)
    right = sum((np.pad(c, (0, longest - len(c)), "edge") for c in counts), np.zeros(longest))
    with np.errstate(invalid="ignore"):
        means = {n: float(np.concatenate(v).mean(dtype=np.float64)) for n, v in measures.items()}
    return TraceSummary((right / traced).tolist(), iterations, means) if seen else None
