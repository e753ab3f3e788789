"""The runner's side of the protocol in `kit.protocol`."""

import gc
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from types import CodeType
from typing import IO, NoReturn

import safetensors.numpy
import torch
from torch import nn

from benchmark import Budgeted, ModelTooLargeError, OptimizerSpec, Submission
from kit import protocol
from kit.protocol import (
    Adapt,
    Ask,
    Blob,
    Fit,
    Message,
    Note,
    Pause,
    Position,
    Probe,
    Resume,
    RunnerPhase,
    Setup,
    Start,
    StartFrom,
    Trained,
)
from kit.rows import Rows, Tokens
from kit.runner import failure, machine, submission, weights
from kit.runner.adapt import Adaptation, CheckpointMismatchError
from kit.runner.batches import Batches
from kit.runner.predict import Predictor
from kit.runner.restore import Checkpoint
from kit.runner.snapshot import Snapshot
from kit.runner.threads import ThreadTuner
from kit.runner.unsaved import Unsaved


def _abridged(names: list[str]) -> list[str]:
    """Shortens a list of names to fit in a message, and replaces invalid Unicode."""
    kept = list(dict.fromkeys(names))[: protocol.MAX_NAMES]
    return [name.encode(errors="replace").decode()[: protocol.MAX_NAME] for name in kept]


class Session:
    def __init__(self, orders: IO[bytes], reports: IO[bytes]) -> None:
        self.orders, self.reports = orders, reports
        self.sending = threading.Lock()
        self.phase: RunnerPhase = "import"
        self.adaptation: Adaptation | None = None
        self.place: Callable[[nn.Module, torch.device], None] = submission.place
        # A real file, because torch.jit and Triton read their functions' source from disk.
        self.path = Path(tempfile.gettempdir(), f"{submission.MODULE_NAME}.py")

    def serve(self, role: str) -> None:
        self.setup, payload = self.receive(Setup)
        self.device, self.ready = machine.prepare(self.setup)
        machine.warm_up(self.device, training=role == "train" or not payload)
        machine.confine(self.setup.rlimits)
        try:
            if role == "probe":
                self.probe(payload)
            if role == "train":
                rows = Rows.from_arrays(safetensors.numpy.load(payload), "train")
                entry, model = self.train(Batches(rows, self.device))
            else:
                entry, model = self.rebuild(payload)
            del payload
            gc.collect()  # the optimizer, or the checkpoint: evaluation needs the room
            self.answer(entry, model)
        except CheckpointMismatchError as error:
            self.send(Fit(obstacle=str(error)[: protocol.MAX_TEXT]))
        except BaseException as error:  # sys.exit() in a submission is a failure like any other
            self.send(failure.describe(error, self.path, machine.fault_of(self.device)))
            self.orders.read()  # stay, so that the judge can see whether a limit was the cause

    def train(self, batches: Batches) -> tuple[Submission, nn.Module]:
        # These import torch's compiler, which would double the start-up of an unforked "predict".
        from kit.runner.budget import Budget
        from kit.runner.metrics import Metrics
        from kit.runner.train import Trainer

        start = self.start()
        budget = Budget(start)
        Budgeted.gauge = budget.progress
        if start.validations:
            budget.stop_clocks_in_pauses()
        earlier = self.receive(StartFrom)[1] if start.weights else None
        threads = torch.get_num_threads()
        entry, model = self.build(self.setup)
        built = self.snapshot(model, None)
        unsaved = Unsaved(built)
        for text in weights.load(model, earlier) if earlier else ():
            self.note(text)
        del earlier
        spec = OptimizerSpec(start.seconds, self.device.type)
        bundle = submission.build_optimizer(entry, model, spec)
        if entry.max_steps and not start.exact_steps:
            budget.max_steps = min(budget.max_steps, entry.max_steps)
        chosen = self.setup.threads or torch.get_num_threads() != threads
        tune = self.device.type == "cpu" and not (chosen or start.exact_steps or start.dry_run)
        metrics = Metrics(self.device, self.note) if start.metrics else None
        Budgeted.sink = metrics.log if metrics else None
        self.enter("train")
        final_loss = Trainer(
            submission=entry,
            model=model,
            bundle=bundle,
            device=self.device,
            budget=budget,
            vocab_size=self.setup.vocab_size,
            send=self.send,
            tuner=ThreadTuner() if tune else None,
            metrics=metrics,
            validate=lambda pause: self.validate(pause, model, built),
        ).run(batches, self.setup.seed)
        Budgeted.sink = None
        unused = budget.seconds_left()
        if (
            budget.steps == budget.max_steps
            and not (start.exact_steps or start.dry_run)
            and unused >= 1
        ):
            whose = "max_steps" if entry.max_steps == budget.steps else "The dataset's step cap"
            self.note(f"{whose} ended training with {unused:,.0f} s of budget unused.")
        steps, budget.max_steps = budget.steps, budget.steps  # progress() is 1 from here on

        self.enter("checkpoint")
        snapshot = self.snapshot(model, built)
        trained = Trained(
            steps=steps,
            final_loss=final_loss,
            tensor_bytes=snapshot.tensor_bytes,
            unsaved=_abridged(unsaved.changed()),
            step_seconds=max(budget.step_seconds, 1e-9),
            max_steps=entry.max_steps and min(entry.max_steps, 2**52),
            eval_batch_size=min(submission.eval_batch_size(entry), 2**52),
        )
        self.send(trained)
        self.send(Blob(), *snapshot.save())
        for parameter in model.parameters():
            parameter.grad = None
        self.report_position_in(start.seconds / 2)
        return entry, model

    def validate(self, pause: Pause, model: nn.Module, built: Snapshot) -> None:
        """Sends a checkpoint, and waits while another sandbox evaluates it."""
        self.send(pause)
        self.send(Blob(), *Snapshot(model, built).save())
        self.receive(Resume)

    def probe(self, checkpoint: bytes) -> NoReturn:
        from kit.runner.probe.prober import Prober

        prober = Prober(self.path, self.setup, self.start(), self.device, checkpoint)
        while True:
            order, payload = self.receive(Probe)
            self.send(*prober.probe(order, safetensors.numpy.load(payload)))

    def rebuild(self, data: bytes) -> tuple[Submission, nn.Module]:
        try:
            checkpoint = Checkpoint(
                data, on_cpu=self.device.type == "cpu"
            )  # before the clock starts
        finally:  # the judge blames the machine for any failure that comes before Ready
            start = self.start()
        self.place = checkpoint.walk.place
        Budgeted.gauge = lambda: 1.0
        if start.adapt:
            entry, model = self.adapt(checkpoint)
        else:
            entry, model = self.build(self.setup)
            checkpoint.load_into(model)
        if checkpoint.lost:
            lost = _abridged(checkpoint.lost)
            text = (
                f"The checkpoint cannot carry {', '.join(lost)}: "
                "evaluation uses the value from build_model."
            )
            self.send(Note(text=text, unsaved=lost))
        return entry, model

    def adapt(self, checkpoint: Checkpoint) -> tuple[Submission, nn.Module]:
        """Rebuilds the model from a changed source or spec, and loads the checkpoint into it.

        The old and the new build both use training's seed, so that they differ only in what was
        changed.
        """
        order, trained_source = self.receive(Adapt)
        adaptation = self.adaptation = Adaptation(order, self.setup)
        source = self.path.read_bytes()
        self.path.write_bytes(trained_source)
        # Walked now, while its functions have their names.
        before = checkpoint.walk(self.build(order.trained)[1])
        self.path.write_bytes(source)
        setup = self.setup.model_copy(update={"seed": order.trained.seed})
        entry, model = self.build(setup, adaptation.watching(self.path))
        adaptation.load(checkpoint, before, model)
        if self.setup.seed != order.trained.seed:
            adaptation.reseed(checkpoint.walk(model), self.setup.seed)
        self.send(Fit())
        return entry, model

    def answer(self, entry: Submission, model: nn.Module) -> None:
        self.enter("evaluate")
        predictor = Predictor(entry, model, self.setup, self.device)
        while True:
            ask, payload = self.receive(Ask)
            if ask.want == "fit" and self.adaptation:
                self.adaptation.require_read()
                self.send(Fit())
                continue
            if ask.want == "weights":
                self.send(Blob(), weights.save(model))
                continue
            prompts = Tokens.from_arrays(safetensors.numpy.load(payload), "prompts")
            if ask.want == "trace":
                for traced, arrays in predictor.trace(prompts):
                    self.send(traced, safetensors.numpy.save(arrays))
                continue
            answer = predictor.tokens if ask.want == "tokens" else predictor.logits
            self.send(Blob(), safetensors.numpy.save({ask.want: answer(prompts)}))

    def start(self) -> Start:
        self.send(self.ready)
        start, source = self.receive(Start)
        self.path.write_bytes(source)
        self.report_position_in(start.seconds)
        return start

    def build(self, setup: Setup, code: CodeType | None = None) -> tuple[Submission, nn.Module]:
        self.enter("import")
        machine.seed_everything(setup.seed)
        entry = self.load(code)
        self.enter("build")
        return entry, submission.build_model(entry, setup, self.device, self.place)

    def load(self, code: CodeType | None) -> Submission:
        return submission.load(self.path, *filter(None, [code]))

    def snapshot(self, model: nn.Module, built: Snapshot | None) -> Snapshot:
        """Takes a snapshot, and fails early if it is over the cap. The judge counts it again."""
        snapshot = Snapshot(model, built)
        if snapshot.elements > self.setup.max_elements:
            raise ModelTooLargeError(snapshot.elements, self.setup.max_elements)
        return snapshot

    def enter(self, phase: RunnerPhase) -> None:
        self.phase = phase
        self.send(Position(phase=phase))

    def report_position_in(self, seconds: float) -> None:
        """Reports the running line after `seconds`, for the judge's timeout message."""
        main = threading.get_ident()

        def report() -> None:
            frames = traceback.walk_stack(sys._current_frames()[main])
            if lines := failure.lines_in(self.path, frames):
                self.send(Position(phase=self.phase, line=lines[0]))

        timer = threading.Timer(seconds, report)
        timer.daemon = True
        timer.start()

    def note(self, text: str) -> None:
        self.send(Note(text=text))

    def send(self, message: Message, *blob: bytes | memoryview) -> None:
        with self.sending:
            protocol.write(self.reports, message, *blob)

    def receive[M: Message](self, kind: type[M]) -> tuple[M, bytes]:
        message, blob = protocol.read(self.orders, protocol.JUDGE_MESSAGES, sys.maxsize)
        assert isinstance(message, kind)
        return message, blob
