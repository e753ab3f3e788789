"""Runs a file in sandboxes on behalf of the checks: under the probes, and for the control."""

import math
from dataclasses import replace
from time import monotonic
from typing import Self

from kit.checks.examination import Incomplete
from kit.judge import transfer
from kit.judge.result import GradingError
from kit.judge.run import ActiveRun
from kit.protocol import Probe, ProbeResult
from kit.rows import Array, Rows, Tokens

# One probe may take as long as the training budget, within these bounds.
PROBE_SECONDS = 180
MOST_PROBE_SECONDS = 600
CONTROL_PATIENCE = 4  # in training budgets: a slow or compiled model still gets its few steps


class Probes:
    """Implements `kit.checks.examination.Sandboxes` for one run."""

    def __init__(
        self, run: ActiveRun, checkpoint: bytes = b"", seconds: float | None = None
    ) -> None:
        """Give `checkpoint` to probe a trained model. `seconds` is the time limit of one probe."""
        self.run, self.sandbox, self.checkpoint = run, run.sandbox("probe"), checkpoint
        budget = min(max(PROBE_SECONDS, run.job.train_seconds), MOST_PROBE_SECONDS)
        self.seconds = seconds or budget + 10 * run.result.eval_seconds
        self.device_lost = False
        self.failure: Incomplete | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.sandbox.close()

    def probe(self, probe: Probe, arrays: dict[str, Array]) -> tuple[ProbeResult, Array | None]:
        if self.failure:  # the sandbox is dead or stuck
            raise self.failure
        try:
            if self.device_lost or not self.sandbox.running:
                self._open()
            self._set_deadline()
            seen, tokens = transfer.run_probe(self.sandbox, probe, arrays)
        except GradingError as error:
            self.failure = _incomplete(error)
            raise self.failure from None
        self.device_lost = seen.device_lost
        return seen, tokens

    def _open(self) -> None:
        job = self.run.job.control()  # for the probe that trains
        self.sandbox.close()
        self.run.prepare(self.sandbox, self.checkpoint)
        self._set_deadline()
        self.sandbox.send(job.start(job.train_seconds, brief=job.control_seconds), job.source)

    def _set_deadline(self) -> None:
        self.sandbox.deadline = math.inf if self.run.job.steps else monotonic() + self.seconds
        self.sandbox.overdue = GradingError("eval_timeout", f"it took over {self.seconds:.0f} s")

    def retrain(self, rows: Rows, asked: list[Tokens]) -> tuple[int, list[Array]]:
        """Trains a new model briefly on `rows`.

        Returns its step count and its answers. The file is told the usual budget, but its
        `progress()` goes from 0 to 1 in the shorter time.
        """
        self.sandbox.close()  # it may hold the GPU
        job = self.run.job.control()
        dataset = replace(job.dataset, splits=job.dataset.splits | {"train": rows})
        run = ActiveRun(
            replace(job, dataset=dataset), self.run.host, lambda _: self.run.listener("")
        )
        run.result.device = self.run.result.device
        run.allowed *= CONTROL_PATIENCE
        try:
            with run.sandbox("train") as trainer, run.sandbox("predict") as predictor:
                run.prepare_trainer(trainer)
                trained, checkpoint = run.train(trainer, brief=job.control_seconds)
                run.transfer_checkpoint(trainer, predictor, checkpoint)
                return trained.steps, [transfer.tokens(predictor, prompts) for prompts in asked]
        except GradingError as error:
            raise _incomplete(error) from None


def _incomplete(error: GradingError) -> Incomplete:
    """Converts a runner's error into an unfinished check.

    It re-raises `sandbox_failed`, which is the machine's fault, so that the whole run is retried.
    """
    if error.code == "sandbox_failed":
        raise error
    return Incomplete(str(error), error.lines)
