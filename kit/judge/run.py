"""The stages of one run: training, the checkpoint transfer and evaluation.

Submitted code never shares a process with an answer or the clock. One runner trains the model and
sends a checkpoint. Another rebuilds the model from that checkpoint and answers prompts. The second
starts only after the first has ended.
"""

import ast
import hashlib
import math
import re
from collections.abc import Callable
from functools import cached_property
from statistics import fmean
from time import monotonic

import numpy as np
import safetensors.numpy

from kit import markers
from kit.checks.source import SourceError, parse, source_text
from kit.data.answers import best_constant
from kit.errors import UsageError
from kit.judge import score, transfer
from kit.judge.details import RunDetails, questions, split_of
from kit.judge.gpu import UnusableGpuError
from kit.judge.job import Job
from kit.judge.launch import Host
from kit.judge.result import (
    Check,
    Code,
    Error,
    Frame,
    GradingError,
    Phase,
    Result,
    Score,
    output_tail,
)
from kit.judge.sandbox import Event, Sandbox
from kit.protocol import (
    MAX_NAMES,
    Note,
    Pause,
    Position,
    Role,
    Setup,
    StartFrom,
    Trained,
    TrainingUpdate,
)
from kit.rows import Array, Rows

CANARY_ROWS = 32  # training prompts that the model answers before and after the transfer
MAX_NOTES = 20


def retried[Outcome: (Check, Result)](attempt: Callable[[], Outcome]) -> Outcome:
    """Calls `attempt`, and once more if a sandbox did not start, which is not the file's fault."""
    outcome = attempt()
    return attempt() if outcome.error and outcome.error.code == "sandbox_failed" else outcome


class ActiveRun:
    """A run in progress. Its methods are the stages, and they fill in `result`."""

    def __init__(
        self,
        job: Job,
        host: Host,
        on_event: Callable[[Event], None],
        details: RunDetails | None = None,
    ) -> None:
        self.job, self.host, self.listener, self.details = job, host, on_event, details
        self.canaries = job.dataset.train.spread(CANARY_ROWS)
        self.calls: list[tuple[Rows, Array]] = []  # what the predictor was asked, and its tokens
        self.eval_batch_size = 1
        self.source_lines: list[str] = []
        self.unsaved: list[str] = []  # state that the runners report as missing from the checkpoint
        self.phase: Phase = "source"
        self.line: int | None = None
        self.training, self.clocked = False, not job.steps
        self.allowed, self.evaluation_began = job.train_seconds, 0.0
        self.training_began = self.paused = 0.0  # `paused` is the time spent on validation
        self.result = Result(
            isolation=host.isolation,
            dataset=job.dataset.name,
            dataset_digest=job.dataset.digest,
            source_sha256=hashlib.sha256(job.source).hexdigest(),
            seed=job.seed,
            no_checks=job.no_checks,
            budget_seconds=None if job.steps else job.train_seconds,
        )

    def read(self) -> None:
        """Decodes the source into `source_lines`."""
        try:
            self.source_lines = source_text(self.job.source).split("\n")
        except SourceError as error:
            raise GradingError("bad_source", str(error)) from None
        self.phase = "start"

    @cached_property
    def tree(self) -> ast.Module:
        """The parsed source. Call `read` first."""
        try:
            return parse("\n".join(self.source_lines))
        except SourceError as error:
            self.phase = "source"
            raise GradingError("bad_source", str(error), [error.line or 0]) from None

    def complete(self, on_pause: Callable[[Sandbox, Pause], None] | None = None) -> bytes:
        """Trains and evaluates the model, fills in the scores, and returns the checkpoint."""
        with self.sandbox("train") as trainer, self.sandbox("predict") as predictor:
            constant = best_constant(self.job.dataset.scored.values())
            trainer.on_pause = on_pause
            self.prepare_trainer(trainer)
            _, checkpoint = self.train(trainer)
            self.transfer_checkpoint(trainer, predictor, checkpoint)
            self.evaluate(predictor, constant)
        return checkpoint

    def sandbox(self, role: Role, *, quiet: bool = False) -> Sandbox:
        private = [self.job.dataset.folder] if self.job.dataset.folder else []
        listener = (lambda _: self.listener("")) if quiet or role == "probe" else self.on_event
        return Sandbox(role, self.host, private, listener)

    def setup(self) -> Setup:
        job = self.job
        return Setup(
            device=self.result.device or job.device,
            threads=job.threads or self.host.threads,
            rlimits=self.host.rlimits(),
            seed=job.seed,
            vocab_size=job.dataset.info.vocab_size,
            max_seq_len=job.dataset.info.max_seq_len,
            max_elements=self.host.limits.elements,
        )

    def prepare(self, sandbox: Sandbox, payload: bytes) -> None:
        """Starts a runner in the sandbox, and checks that it has the right device."""
        job, result = self.job, self.result
        ready = sandbox.prepare(self.setup(), payload)
        if result.device not in (None, ready.device):
            raise GradingError("sandbox_failed", f"{result.device} was lost after training")
        if self.host.gpu and ready.cuda_obstacle:
            raise UnusableGpuError(ready.cuda_obstacle, self.host.gpu.name)
        if job.device not in (None, ready.device):
            raise UsageError(f"torch {ready.torch_version} finds no {job.device}; see `kit doctor`")
        result.device, result.device_name = ready.device, ready.device_name
        result.torch_version = ready.torch_version

    def set_clock(self, sandbox: Sandbox, code: Code, budget: float, spent: float = 0) -> float:
        """Sets the sandbox's deadline, with `spent` seconds of the budget already used.

        Returns the time from which the budget is counted.
        """
        began = monotonic() - spent
        grace = self.host.limits.grace(budget)
        sandbox.deadline = began + budget + grace if self.clocked else math.inf
        message = f"it was still running {grace:.1f} s after its {budget:g} s were up"
        sandbox.overdue = GradingError(code, message)
        return began

    def prepare_trainer(self, sandbox: Sandbox) -> None:
        self.prepare(sandbox, safetensors.numpy.save(self.job.dataset.train.arrays("train")))

    def train(
        self, sandbox: Sandbox, *, dry_run: bool = False, brief: float | None = None
    ) -> tuple[Trained, bytes]:
        """Trains the model. Returns the runner's report and the checkpoint."""
        job, result = self.job, self.result
        self.phase, self.training = "import", True
        began = self.training_began = self.set_clock(sandbox, "train_timeout", self.allowed)
        try:
            sandbox.send(job.start(job.train_seconds, dry_run=dry_run, brief=brief), job.source)
            if job.start_from:
                sandbox.send(StartFrom(), job.start_from.weights)
            trained, _ = sandbox.receive(Trained)
        finally:
            result.train_seconds, self.training = monotonic() - began - self.paused, False
        result.steps, result.final_loss = trained.steps, trained.final_loss
        self.unsaved, self.eval_batch_size = trained.unsaved, trained.eval_batch_size
        self.phase, self.line = "checkpoint", None
        checkpoint, result.parameters = transfer.checkpoint(sandbox, trained)
        return trained, checkpoint

    def transfer_checkpoint(self, trainer: Sandbox, predictor: Sandbox, checkpoint: bytes) -> None:
        """Rebuilds the model in the predictor, and checks that the canaries' logits are unchanged.

        The trainer has already sent the checkpoint, so nothing that it does from here on can
        improve it.
        """
        job, vocab_size = self.job, self.job.dataset.info.vocab_size
        self.phase, budget = "evaluate", self.allowed / 2
        began = self.set_clock(trainer, "eval_timeout", budget)
        expected = transfer.logits(trainer, self.canaries.prompts, vocab_size)
        spent = self.result.eval_seconds = monotonic() - began
        trainer.close()
        self.prepare(predictor, checkpoint)
        self.evaluation_began = self.set_clock(predictor, "eval_timeout", budget, spent)
        predictor.send(job.start(budget - spent), job.source)
        try:
            rebuilt = transfer.logits(predictor, self.canaries.prompts, vocab_size)
        except GradingError as error:
            if error.code == "exception" and self.unsaved:  # the trainer answered the same prompts
                raise self.hidden_state(f"raises {error}", error.lines) from error
            raise
        self.compare(expected, rebuilt)
        self.calls.append((self.canaries, rebuilt.argmax(-1)))

    def evaluate(self, sandbox: Sandbox, constant: list[int]) -> None:
        """Scores the splits, and then the training sample and the ladders while time remains."""
        dataset, result, budget = self.job.dataset, self.result, self.job.train_seconds / 2

        asked, answered = questions(dataset), True

        def measure(split: str) -> Score:
            predicted = transfer.tokens(sandbox, asked[split].prompts)
            self.calls.append((asked[split], predicted))
            if self.details:
                self.details.predicted[split] = predicted
            return score.score(asked[split], predicted, constant, dataset.info.task)

        result.splits = {name: measure(name) for name in dataset.scored}
        result.accuracy = fmean(split.accuracy for split in result.splits.values())
        result.constant = fmean(split.constant for split in result.splits.values())
        result.interval = score.mean_interval(result.splits.values())

        # The rest is unscored. It gets no grace, and a failure only cuts it short.
        sandbox.deadline -= self.host.limits.grace(budget)
        sandbox.overdue = GradingError("eval_timeout", f"its {budget:g} s ran out")
        rungs: dict[str, dict[int, Score | None]]
        rungs = {name: dict.fromkeys(ladder) for name, ladder in dataset.ladders.items()}
        try:
            result.train = measure("train")
            for name, ladder in dataset.ladders.items():
                for depth in ladder:
                    rungs[name][depth] = measure(split_of(name, depth))
        except GradingError as error:
            self.note_failure("Evaluation stopped after the scored splits", error)
            answered = False
        result.ladders = {name: score.ladder(found) for name, found in rungs.items()}
        result.eval_seconds = monotonic() - self.evaluation_began
        if answered:
            self.after_answers(sandbox, asked)

    def after_answers(self, sandbox: Sandbox, asked: dict[str, Rows]) -> None:
        """Collects the model's Trace, once the result is complete, under a separate time limit."""
        if not (self.details and self.details.tracing):
            return
        began = self.set_clock(sandbox, "eval_timeout", self.job.train_seconds / 2)
        try:
            self.details.trace(sandbox, asked, self.job.dataset.info.task)
        except GradingError as error:
            self.note_failure("The score stands, but only part of its Trace was recorded", error)
        self.details.seconds["trace"] = monotonic() - began

    def compare(self, trained: Array, rebuilt: Array) -> None:
        """Raises `hidden_state` if the trained and the rebuilt model differ on the canaries."""
        # GPU kernels may add in any order, and one rounding can flip a discrete choice in a row.
        tolerance, allowed = (1e-4, 0) if self.result.device == "cpu" else (5e-2, len(trained) // 8)
        close = np.isclose(trained, rebuilt, rtol=tolerance, atol=tolerance, equal_nan=True)
        differing = int((~close.all(axis=2) & self.canaries.prompts.mask()).any(axis=1).sum())
        if differing > allowed:
            count = f"{differing} of {len(trained)}"
            raise self.hidden_state(f"answers {count} training prompts differently")

    def hidden_state(self, symptom: str, lines: list[int] | None = None) -> GradingError:
        cause = "It depends on state kept outside the model, such as a file or the clock"
        if names := ", ".join(dict.fromkeys(self.unsaved)):
            cause = f"Training changed state that no checkpoint can carry: {names}"
        message = (
            f"rebuilt from its checkpoint, the model {symptom}. {cause}. Keep what evaluation "
            "needs in a buffer or a plain attribute, and register hooks in build_model"
        )
        return GradingError("hidden_state", message, lines)

    def on_event(self, event: Event) -> None:
        match event:
            case str():
                self.result.output = output_tail(self.result.output, event)
            case Note():
                self.note(event.text)
                self.unsaved = (event.unsaved + self.unsaved)[: 2 * MAX_NAMES]
            case Position():
                self.line = event.line
                if self.training:
                    self.phase = event.phase
                elif event.phase != "evaluate":  # rebuilding is part of evaluation
                    return
            case TrainingUpdate() if self.training:
                self.result.steps = event.step
        self.listener(event)

    def note(self, text: str) -> None:
        """Adds a note to the result, replacing a joined file's line number with the user's own."""

        def original(line: re.Match[str]) -> str:
            return markers.origin(self.source_lines, int(line[1])) or line[0]

        if len(self.result.notes) < MAX_NOTES:
            self.result.notes.append(re.sub(r"\bline ([0-9]{1,9})\b", original, text, count=1))

    def note_failure(self, consequence: str, error: GradingError) -> None:
        self.note(f"{consequence}: {error}" + (f" (line {error.lines[-1]})" if error.lines else ""))

    def explain(self, error: GradingError) -> Error:
        """Converts an exception into the result's Error, with the submission's source lines."""
        timed_out = error.code in ("train_timeout", "eval_timeout")
        lines = [self.line] if timed_out and self.line else error.lines
        frames = [
            Frame(
                line=line,
                source=self.source_lines[line - 1].strip()[:200],
                origin=markers.origin(self.source_lines, line),
            )
            for line in lines
            if 1 <= line <= len(self.source_lines)
        ]
        return Error(
            code=error.code,
            phase="start" if error.code == "sandbox_failed" else self.phase,
            message=str(error),
            line=frames[-1].line if frames else None,
            traceback=frames,
            killed=error.killed,
        )
