"""Runs a file in sandboxes on behalf of the checks: under the probes, and for the control."""

import math
from dataclasses import replace
from time import monotonic
from typing import Self

from kit.checks.examination import Incomplete
from kit.judge import handoff
from kit.judge.result import GradingError
from kit.judge.run import Run
from kit.protocol import Probe, Seen
from kit.rows import Array, Rows, Tokens

# One probe may take as long as the training budget, within these bounds.
PROBE_SECONDS = 180
MOST_PROBE_SECONDS = 600
CONTROL_PATIENCE = 4  # in training budgets: a slow or compiled model still gets its few steps


class Probes:
    """The `Sandboxes` that `kit.checks` asks for."""

    def __init__(self, run: Run, checkpoint: bytes = b"", seconds: float | None = None) -> None:
        """The probes after training need the checkpoint. `seconds` is the limit for one probe."""
        self.run, self.sandbox, self.checkpoint = run, run.sandbox("probe"), checkpoint
        budget = min(max(PROBE_SECONDS, run.job.train_seconds), MOST_PROBE_SECONDS)
        self.seconds = seconds or budget + 10 * run.result.eval_seconds
        self.device_lost = False
        self.failure: Incomplete | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.sandbox.close()

    def probe(self, probe: Probe, arrays: dict[str, Array]) -> tuple[Seen, Array | None]:
        if self.failure:  # the sandbox is dead or stuck
            raise self.failure
        try:
            if self.device_lost or not self.sandbox.running:
                self._open()
            self._set_deadline()
            seen, tokens = handoff.seen(self.sandbox, probe, arrays)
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
        """The file is told the usual budget, but its `progress()` runs through that quickly."""
        self.sandbox.close()  # it may hold the GPU
        job = self.run.job.control()
        dataset = replace(job.dataset, splits=job.dataset.splits | {"train": rows})
        run = Run(replace(job, dataset=dataset), self.run.host, lambda _: self.run.listener(""))
        run.result.device = self.run.result.device
        run.allowed *= CONTROL_PATIENCE
        try:
            with run.sandbox("train") as trainer, run.sandbox("predict") as predictor:
                run.prepare_trainer(trainer)
                trained, checkpoint = run.train(trainer, brief=job.control_seconds)
                run.hand_over(trainer, predictor, checkpoint)
                return trained.steps, [handoff.tokens(predictor, prompts) for prompts in asked]
        except GradingError as error:
            raise _incomplete(error) from None


def _incomplete(error: GradingError) -> Incomplete:
    """A sandbox that does not start is the machine's fault, and the whole run is tried again."""
    if error.code == "sandbox_failed":
        raise error
    return Incomplete(str(error), error.lines)
