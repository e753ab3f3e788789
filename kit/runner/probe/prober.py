"""Carries out the judge's probes. An exception fails one probe, and the next goes ahead."""

import gc
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from time import monotonic

import safetensors.numpy
import torch
from torch import Tensor, nn

from benchmark import Budgeted
from kit.findings import BusyLine, Finding
from kit.protocol import Probe, ProbeResult, Setup, Start, Weights
from kit.rows import Array, Rows
from kit.runner import failure, submission
from kit.runner.machine import fault_of, seed_everything, stop_compiling
from kit.runner.predict import Predictor
from kit.runner.probe.graphs import replace_cuda_graphs
from kit.runner.probe.probed_model import ProbedModel
from kit.runner.probe.python import Interpreter
from kit.runner.probe.signatures import Numbers
from kit.runner.probe.taint import PROMPT, mark
from kit.runner.probe.values import Values
from kit.runner.probe.watch import Watch
from kit.runner.restore import Checkpoint

MAX_FINDINGS = 20
MAX_LINES = 5000


class _Replayed(nn.Module):
    """Runs one of a model's batches under the probes, and the others as they are."""

    def __init__(
        self, model: nn.Module, earlier: int, watching: Callable[[], AbstractContextManager[Watch]]
    ) -> None:
        super().__init__()
        self.model, self.earlier, self.watching = model, earlier, watching
        self.busiest: list[BusyLine] = []

    def forward(self, ids: Tensor, attention_mask: Tensor) -> object:
        self.earlier -= 1
        if self.earlier != -1:
            return self.model(ids, attention_mask=attention_mask)
        mark(ids, PROMPT)
        with self.watching() as watch:
            output = self.model(ids, attention_mask=attention_mask)
            watch.see_logits(output[0])
        self.busiest = watch.busiest()
        return output


class Prober:
    def __init__(
        self, path: Path, setup: Setup, start: Start, device: torch.device, checkpoint: bytes
    ) -> None:
        self.path, self.setup, self.start, self.device = path, setup, start, device
        self.checkpoint = checkpoint
        self.interpreter = Interpreter(path)
        self.current: tuple[Weights, ProbedModel] | None = None
        self.built_at = 0.0
        self.findings: list[Finding] = []
        self.lines: set[int] = set()
        self.busiest: list[BusyLine] = []
        os.environ["TORCH_COMPILE_DISABLE"] = "1"  # read when the compiler is imported
        if compiler := sys.modules.get("torch._dynamo"):  # as it has been, in a fork
            compiler.config.disable = True
        stop_compiling()
        replace_cuda_graphs()

    def probe(self, order: Probe, arrays: dict[str, Array]) -> tuple[ProbeResult, bytes]:
        self.findings, self.lines, self.busiest = [], set(), []
        tokens = failed = None
        try:
            tokens = self._run(order, arrays)
        except BaseException as error:
            failed = failure.describe(error, self.path)
        if fault := fault_of(self.device):  # a GPU reports a bad index only when it is waited for
            failed = failed or failure.describe(RuntimeError(fault), self.path)
        findings, lines = self.findings[:MAX_FINDINGS], sorted(self.lines)[:MAX_LINES]
        blob = b"" if tokens is None else safetensors.numpy.save({"tokens": tokens})
        seen = ProbeResult(
            findings=findings,
            lines=lines,
            busiest=self.busiest,
            batch_sizes=self.current[1].batch_sizes() if self.current else None,
            failure=failed,
            device_lost=bool(fault),
        )
        return seen, blob

    def _run(self, order: Probe, arrays: dict[str, Array]) -> Array | None:
        probed, rows = self._probed_model(order), Rows.from_arrays(arrays, "rows")
        Budgeted.gauge = lambda: order.progress
        # A model that reads the clock sees that share of the budget gone, however slow it is.
        elapsed = monotonic() - self.built_at
        self.interpreter.seconds_skipped = order.progress * self.start.seconds - elapsed
        if order.action in ("answer", "replay", "train"):  # as in the scored run
            self.interpreter.seconds_skipped = 0
        if order.action == "answer":
            return self._tokens(probed, probed.model, rows)
        if order.action == "train":
            probed.train(rows)
            return None
        if order.action == "gradient":
            self.findings += probed.check_gradient(rows)
            return None

        size, whole = len(rows), submission.eval_batch_size(probed.entry)
        if order.action == "replay":
            size = min(whole, size - order.batch * whole)
        given = {name: array for name, array in arrays.items() if "." not in name}
        numbers = Numbers(**given, size=size) if given else None
        values = Values(numbers, order.moduli, trained=order.weights == "trained")
        if order.action == "replay":
            watching = partial(self._watching, numbers, values, probed)
            replayed = _Replayed(probed.model, order.batch, watching)
            tokens = self._tokens(probed, replayed, rows)
            self.busiest = replayed.busiest
            return tokens
        batch = probed.batch(rows)
        with self._watching(numbers, values, probed) as watch:
            if order.action == "step":
                probed.step(batch, watch)
            elif order.action == "loss":
                probed.loss(batch)
            else:
                logits = probed.evaluate(batch)
                watch.see_logits(logits)
        if order.action != "evaluate":
            return None
        return logits.argmax(-1).to(torch.int16).cpu().contiguous().numpy()

    def _tokens(self, probed: ProbedModel, model: nn.Module, rows: Rows) -> Array:
        """Returns the model's tokens.

        It saves memory, as this process also holds the checkpoint.
        """
        predictor = Predictor(probed.entry, model, self.setup, self.device, low_memory=True)
        return predictor.tokens(rows.prompts)

    def _probed_model(self, order: Probe) -> ProbedModel:
        """Returns the model with the requested weights, building it if necessary.

        Each build imports the file again, so that no global carries state from one model to the
        next.
        """
        weights = order.weights
        if self.current and self.current[0] == weights and not order.rebuild:
            return self.current[1]
        self.current = None
        gc.collect()  # there may not be room for two
        Budgeted.gauge = lambda: float(weights != "built")
        self.interpreter.seconds_skipped = 0
        code, values = self.interpreter.compiled(), Values(None, order.moduli)
        seed_everything(self.setup.seed)
        with self._watching(None, values):
            entry = submission.load(self.path, code)
            model = submission.build_model(entry, self.setup, self.device)
        probed = ProbedModel(entry, model, self.setup, self.start, self.device)
        if weights != "built":
            Checkpoint(self.checkpoint).load_into(model)
        if weights == "redrawn":
            torch.manual_seed(order.seed)
            probed.redraw()
        if weights != "trained":
            self.findings += probed.tables()
        self.current, self.built_at = (weights, probed), monotonic()
        return probed

    @contextmanager
    def _watching(
        self, numbers: Numbers | None, values: Values, probed: ProbedModel | None = None
    ) -> Iterator[Watch]:
        """Watches the code in the block, and keeps the findings even if it raises."""
        watch = Watch(self.path, numbers, values)
        if probed:
            probed.show(watch)
        self.interpreter.watch = watch
        try:
            with watch:
                yield watch
        finally:
            self.interpreter.watch = None
            self.findings += watch.findings()
            self.lines |= watch.lines()
