"""Reads recorded runs from the ledger. The larger parts of a run are loaded on first use."""

import ast
import hashlib
import zlib
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import safetensors.numpy
from pydantic import BaseModel, ConfigDict

from kit import tensorfile
from kit.data.dataset import Info
from kit.data.encoding import to_texts
from kit.data.tiers import tiers
from kit.errors import UsageError
from kit.judge.details import TraceSummary
from kit.judge.disclosure import RedactedResult
from kit.judge.result import Result, Validation
from kit.lab import ledger
from kit.rows import Array, Rows, Tokens

if TYPE_CHECKING:
    from torch import nn


class DatasetLocation(BaseModel):
    """Where a dataset came from, so that it can be loaded again."""

    given: str
    key: str | None = None
    key_file: Path | None = None


class RunSetting(BaseModel):
    place: DatasetLocation
    info: Info | None = None  # None on a secret tier
    threads: int | None = None
    machine: dict[str, str] = {}  # hardware and versions
    checkpoint_sha256: str | None = None  # None if no checkpoint was kept, or version 0.1.0 kept it

    @property
    def public_info(self) -> Info | None:
        """Returns `info`, or None for secret data, even if `--reveal` recorded it."""
        return self.info if self.info and not tiers()[self.info.tier].secret else None


class History(BaseModel):
    """A run's curves, metrics, timings and Trace summaries. It is empty on a secret tier."""

    model_config = ConfigDict(ser_json_inf_nan="strings")

    curve: list[tuple[int, float, float]] = []
    metrics: dict[str, list[tuple[int, float, float]]] = {}
    seconds: dict[str, float] = {}
    splits: list[str] = []  # the splits that were answered, in order
    accuracy: dict[str, list[float]] = {}  # this and `measures` come from the Trace, by split
    measures: dict[str, dict[str, float]] = {}


class Point(NamedTuple):
    step: int
    seconds: float
    loss: float


class Logged(NamedTuple):
    step: int
    seconds: float
    value: float


@dataclass(frozen=True)
class Answers(Rows):
    """One split's rows, with the model's answer to each."""

    predicted: Tokens  # the same lengths as the right answers
    right: Array  # [rows], bool

    def texts(self) -> list[tuple[str, str, str]]:
        """Returns each row's prompt, right answer and predicted answer. `_` marks padding."""
        return list(zip(*map(_written, (self.prompts, self.answers, self.predicted)), strict=True))


def _written(tokens: Tokens) -> list[str]:
    texts = zip(to_texts(tokens), tokens.lengths.tolist(), strict=True)
    return [text.replace("\0", "_").ljust(length, "_") for text, length in texts]


@dataclass(frozen=True, kw_only=True)
class Run:
    id: int
    started: str = field(repr=False)  # ISO 8601, UTC
    label: str
    file: str
    sha256: str = field(repr=False)
    constants: dict[str, object]  # the constants that were overridden
    dataset: str
    digest: str | None = field(repr=False)  # None on a secret tier
    seed: int
    seconds: float | None  # the budget is either `seconds` or `steps`
    steps: int | None
    sweep: str | None = field(repr=False)
    parent: int | None  # the run whose checkpoint this one scored again
    started_from: int | None  # the run whose weights this one started from
    status: ledger.Status
    accuracy: float | None
    verdict: str | None = field(repr=False)
    error: str | None  # the error's code
    device: str | None = field(repr=False)
    checkpoint: Path | None = field(repr=False)

    @property
    def name(self) -> str:
        """The run's label or file name, followed by the constants that were changed."""
        changes = [f"{name}={value!r}" for name, value in self.constants.items()]
        changes += [f"(from run {self.started_from})"] * bool(self.started_from)
        return " ".join([self.label or self.file, *changes, *["(rescored)"] * bool(self.parent)])

    @cached_property
    def result(self) -> Result | RedactedResult:
        if self.status == "unfinished":
            raise UsageError(f"run {self.id} has no result: it is still going, or was interrupted")
        with self._decoding("result"):
            return (Result if self.digest else RedactedResult).model_validate_json(
                self._read("result")
            )

    @cached_property
    def source(self) -> bytes:
        """The exact file that ran."""
        with self._decoding("source"):
            source: bytes = ledger.read("content", "sources", "sha256", self.sha256)
            if hashlib.sha256(source).hexdigest() != self.sha256:
                raise ValueError("its hash differs")
        return source

    @cached_property
    def setting(self) -> RunSetting:
        with self._decoding("setting"):
            return RunSetting.model_validate_json(self._read("setting"))

    def read_checkpoint(self) -> bytes:
        """Returns the kept checkpoint. Raises OSError if its file has been changed."""
        if not (self.checkpoint and self.checkpoint.is_file()):
            raise UsageError(f"run {self.id} has no checkpoint; `kit grade --keep` keeps one")
        data, expected = self.checkpoint.read_bytes(), self.setting.checkpoint_sha256
        if not (hashlib.sha256(data).hexdigest() == expected if expected else _is_whole(data)):
            raise OSError(
                f"the checkpoint of run {self.id} is damaged: {self.checkpoint}. Restore it from a "
                "copy, or delete it and train again with `kit grade --keep`"
            )
        return data

    @property
    def curve(self) -> list[Point]:
        return [Point(*point) for point in self._history.curve]

    @property
    def metrics(self) -> dict[str, list[Logged]]:
        """The values that the model passed to `spec.log`, by name."""
        return {
            name: [Logged(*p) for p in points] for name, points in self._history.metrics.items()
        }

    @property
    def validation(self) -> list[Validation]:
        """The points of the held-out curves. Empty unless it ran with `--validate`."""
        known = self.status != "unfinished" and self.result
        return known.validation if isinstance(known, Result) else []

    def model(self, device: str = "cpu") -> "nn.Module":
        """Returns the trained module of a kept run. This runs the file's code in this process."""
        from kit.lab.debugging import open_model

        return open_model(self, device)

    @property
    def times(self) -> dict[str, float]:
        """The seconds that the run spent on each activity, such as "training" and "checks"."""
        return self._history.seconds

    @cached_property
    def rows(self) -> dict[str, Answers]:
        """The model's answers, by split.

        The splits are the scored ones, "train", and rungs such as "depth_t_4" and
        "depth_ood_n_t_4".
        """
        if not self._history.splits:
            return {}
        with self._decoding("answers"):
            asked, found = unpack(ledger.read("content", "questions", "digest", self.digest)), {}
            for split in self._history.splits:
                rows = Rows.from_arrays(asked, split)
                predicted = Tokens(self._arrays[f"{split}.predicted"], rows.answers.lengths)
                right = self._arrays[f"{split}.right"]
                found[split] = Answers(rows.prompts, rows.answers, predicted, right)
        return found

    @cached_property
    def traces(self) -> dict[str, TraceSummary]:
        """The model's traces, by split. Empty unless the model returns a `benchmark.Trace`."""
        measures = self._history.measures
        with self._decoding("trace"):
            return {
                split: TraceSummary(
                    accuracy, self._arrays.get(f"{split}.iterations"), measures[split]
                )
                for split, accuracy in self._history.accuracy.items()
            }

    @cached_property
    def _history(self) -> History:
        with self._decoding("curve"):
            return History.model_validate_json(self._read("course") or "{}")

    @cached_property
    def _arrays(self) -> dict[str, Array]:
        return unpack(ledger.read("arrays", "details", "run", self.id))

    def _read(self, column: str) -> str:
        return ledger.read(column, "details", "run", self.id) or ""

    def _decoding(self, part: str) -> AbstractContextManager[None]:
        return ledger.decoding(f"the {part} of run {self.id}")


def _is_whole(checkpoint: bytes) -> bool:
    """Checks the header and the size, which is all that can be checked without a hash."""
    try:
        tensorfile.contents(checkpoint)
    except ValueError:
        return False
    return True


def pack(arrays: dict[str, Array]) -> bytes:
    return zlib.compress(safetensors.numpy.save({k: a.copy("C") for k, a in arrays.items()}), 1)


def unpack(data: bytes) -> dict[str, Array]:
    return safetensors.numpy.load(zlib.decompress(data))


def runs(
    *,
    label: str | None = None,
    file: str | None = None,
    sha256: str | None = None,
    dataset: str | None = None,
    seed: int | None = None,
    status: ledger.Status | None = None,
    sweep: str | None = None,
    order: ledger.Order = "newest",
    limit: int | None = None,
) -> list[Run]:
    """Returns the recorded runs that match every filter given."""
    filters = {"label": label, "file": file, "sha256": sha256, "dataset": dataset, "seed": seed}
    return _found(order, limit, filters | {"status": status, "sweep": sweep})


def run(number: int) -> Run:
    if not isinstance(number, Integral):
        raise UsageError(f"give a run's id, not {number!r}; `lab.runs(label=...)` finds a label")
    if not (0 < number < 2**63 and (found := _found("newest", 1, {"id": int(number)}))):
        raise UsageError(f"there is no run {number}; see `kit runs`")
    return found[0]


def _found(order: ledger.Order, limit: int | None, filters: dict[str, object]) -> list[Run]:
    rows = ledger.listing(order=order, limit=limit, **filters)
    with ledger.decoding("the list of runs"):
        for row in rows:
            row["constants"] = {name: ast.literal_eval(v) for name, v in row["constants"].items()}
            row["checkpoint"] = row["checkpoint"] and ledger.folder() / row["checkpoint"]
        return [Run(**row) for row in rows]
