"""The state that the checks share while they examine a file, and their interface to sandboxes."""

import ast
import random
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

from kit.checks.prompts import Prompter, integers_in
from kit.data.dataset import Dataset
from kit.findings import BusyLine, CheckRecord, Finding
from kit.protocol import Probe, ProbeResult
from kit.rows import Array, Rows, Tokens

if TYPE_CHECKING:
    from kit.checks.scored import ScoredRun


class DoesNotApply(Exception):
    """The check has nothing to examine in this file or this dataset."""


class Incomplete(Exception):
    """The check applies, and could not finish."""

    def __init__(self, message: str, lines: list[int]) -> None:
        super().__init__(message)
        self.line = lines[-1] if lines else None


class ModelFailed(Incomplete):
    """The model raised an exception on a probe's batch. Another batch may work."""


class Sandboxes(Protocol):
    """Runs the file for the checks. Both methods raise Incomplete if a sandbox fails."""

    def probe(self, probe: Probe, arrays: dict[str, Array]) -> tuple[ProbeResult, Array | None]: ...

    def retrain(self, rows: Rows, asked: list[Tokens]) -> tuple[int, list[Array]]:
        """Trains a new model briefly on `rows`. Returns its step count and its answers."""


class Examination:
    """The examination of one file: its dataset, its sandboxes, and the findings so far."""

    def __init__(self, dataset: Dataset, tree: ast.Module, seed: int) -> None:
        """`seed` decides every probe's rows and batch size. The submission never sees it."""
        self.dataset, self.tree, self.random = dataset, tree, random.Random(seed)
        self.sandboxes: Sandboxes | None = None
        self.scored: ScoredRun | None = None
        self.findings: list[Finding] = []
        self.records: list[CheckRecord] = []
        self.lines: set[int] = set()  # the lines whose values the probes have inspected
        self.busiest: list[BusyLine] = []
        self.batch_sizes = 1, 1  # in training and in evaluation, as the latest probe reported
        self.primer: Rows | None = None  # for a model that runs only after a training step
        self._primed = False

    @cached_property
    def prompter(self) -> Prompter:
        return Prompter(self.dataset, integers_in(self.tree), self.random)

    def ask(self, probe: Probe, rows: Rows, numbers: Mapping[str, Array] = {}) -> Array:
        """Runs a probe and keeps its findings. Returns the model's tokens, if it gives any."""
        assert self.sandboxes
        if self.primer and not self._primed:
            self._primed = True
            self.ask(Probe(action="step", weights="built"), self.primer)
        # Never send the answers that the model is tested on.
        if probe.action in ("answer", "replay"):
            rows = Rows(rows.prompts, rows.prompts)
        # After training, a list of squares may be labels that the model has kept.
        moduli = self.prompter.anchors if probe.weights == "built" else []
        probe = probe.model_copy(update={"moduli": moduli, "seed": self.random.getrandbits(32)})
        seen, tokens = self.sandboxes.probe(probe, {**rows.arrays("rows"), **numbers})
        self.findings += seen.findings
        self.lines.update(seen.lines)
        self.busiest = self.busiest or seen.busiest
        self.batch_sizes = seen.batch_sizes or self.batch_sizes
        self._primed &= not seen.device_lost  # the next probe gets a new process
        if seen.failure:
            raise ModelFailed(seen.failure.message, seen.failure.lines)
        return rows.prompts.ids * 0 if tokens is None else tokens
