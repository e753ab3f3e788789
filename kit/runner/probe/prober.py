"""Carries out the judge's probes. An exception fails one probe, and the next goes ahead."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path

import safetensors.numpy
import torch

from benchmark import Budgeted
from kit.checks.findings import Finding
from kit.checks.secrets import Numbers
from kit.protocol import Probe, Seen, Setup, Start, Weights
from kit.rows import Array, Rows
from kit.runner import failure, submission
from kit.runner.machine import fault_of, seed_everything, stop_compiling
from kit.runner.predict import Predictor
from kit.runner.probe.graphs import replace_cuda_graphs
from kit.runner.probe.python import Interpreter
from kit.runner.probe.subject import Subject
from kit.runner.probe.values import Values
from kit.runner.probe.watch import Watch
from kit.runner.restore import Checkpoint

MAX_FINDINGS = 20
MAX_LINES = 5000


class Prober:
    def __init__(
        self, path: Path, setup: Setup, start: Start, device: torch.device, checkpoint: bytes
    ) -> None:
        self.path, self.setup, self.start, self.device = path, setup, start, device
        self.checkpoint = checkpoint
        self.interpreter = Interpreter(path)
        self.current: tuple[Weights, Subject] | None = None
        self.findings: list[Finding] = []
        self.lines: set[int] = set()
        os.environ["TORCH_COMPILE_DISABLE"] = "1"  # read when the compiler is imported
        stop_compiling()
        replace_cuda_graphs()

    def probe(self, order: Probe, arrays: dict[str, Array]) -> tuple[Seen, bytes]:
        self.findings, self.lines = [], set()
        tokens = failed = None
        try:
            tokens = self._run(order, arrays)
        except BaseException as error:
            failed = failure.describe(error, self.path)
        if fault := fault_of(self.device):  # a GPU reports a bad index only when it is waited for
            failed = failed or failure.describe(RuntimeError(fault), self.path)
        findings, lines = self.findings[:MAX_FINDINGS], sorted(self.lines)[:MAX_LINES]
        blob = b"" if tokens is None else safetensors.numpy.save({"tokens": tokens})
        return Seen(findings=findings, lines=lines, failure=failed, device_lost=bool(fault)), blob

    def _run(self, order: Probe, arrays: dict[str, Array]) -> Array | None:
        subject, rows = self._subject(order), Rows.from_arrays(arrays, "rows")
        Budgeted.gauge = lambda: order.progress
        self.interpreter.seconds_skipped = order.progress * self.start.seconds
        if order.action == "answer":
            predictor = Predictor(subject.entry, subject.model, self.setup, self.device)
            return predictor.tokens(rows.prompts)
        if order.action == "gradient":
            self.findings += subject.check_gradient(rows)
            return None

        numbers = Numbers(*(arrays[f.name] for f in fields(Numbers))) if "x" in arrays else None
        trained = order.weights == "trained"
        values = Values(
            None if trained and order.familiar else numbers, order.moduli, trained=trained
        )
        batch = subject.batch(rows)
        with self._watching(numbers, values, subject) as watch:
            if order.action == "step":
                subject.step(batch, watch)
            elif order.action == "loss":
                subject.loss(batch)
            else:
                logits = subject.evaluate(batch)
                watch.see_logits(logits)
        if order.action != "evaluate":
            return None
        return logits.argmax(-1).to(torch.int16).cpu().contiguous().numpy()

    def _subject(self, order: Probe) -> Subject:
        """Each is imported afresh, so that no global carries anything from one to the next."""
        weights = order.weights
        if self.current and self.current[0] == weights:
            return self.current[1]
        self.current = None  # there may not be room for two
        Budgeted.gauge = lambda: float(weights != "built")
        self.interpreter.seconds_skipped = 0
        code, values = self.interpreter.compiled(), Values(None, order.moduli)
        seed_everything(self.setup.seed)
        with self._watching(None, values):
            entry = submission.load(self.path, code)
            model = submission.build_model(entry, self.setup, self.device)
        subject = Subject(entry, model, self.setup, self.start, self.device)
        if weights != "built":
            Checkpoint(self.checkpoint).load_into(model)
        if weights == "redrawn":
            subject.redraw()
        if weights != "trained":
            self.findings += subject.tables()
        self.current = weights, subject
        return subject

    @contextmanager
    def _watching(
        self, numbers: Numbers | None, values: Values, subject: Subject | None = None
    ) -> Iterator[Watch]:
        """What was seen before an exception still counts."""
        watch = Watch(self.path, numbers, values)
        if subject:
            subject.show(watch)
        self.interpreter.watch = watch
        try:
            with watch:
                yield watch
        finally:
            self.interpreter.watch = None
            self.findings += watch.findings()
            self.lines |= watch.lines()
