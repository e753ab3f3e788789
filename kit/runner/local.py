"""Runs a submission in the caller's own process, for `kit debug` and `run.model()`.

It is the sandbox's own `Session`, with calls in place of its pipes. Nothing is confined, and the
submission's exceptions reach the caller as they are.
"""

import ast
import hashlib
import random
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import groupby
from pathlib import Path
from types import CodeType, ModuleType
from typing import Self

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import nn

from benchmark import Budgeted, Submission
from kit import markers
from kit.checks.source import source_text
from kit.errors import UsageError
from kit.protocol import Message, Setup, Start
from kit.rows import Array, Rows
from kit.runner import machine, submission
from kit.runner.batches import Batches
from kit.runner.predict import Predictor
from kit.runner.session import Session


class LocalSession(Session):
    """A session in the caller's process.

    Use it as a context manager, which restores the process's settings on exit.
    """

    def __init__(
        self,
        entry: bytes | object,
        path: Path | None,
        setup: Setup,
        start: Start,
        listener: Callable[[Message], None] = lambda _: None,
        gpu: int = 0,
    ) -> None:
        """`entry` is a source or a Submission. `path` is the file that the source came from."""
        if not isinstance(entry, bytes | Submission):
            raise UsageError("give a file, source text or a benchmark.Submission")
        self.entry, self.setup, self.order, self.listener = entry, setup, start, listener
        self.place, self.gpu = submission.place, gpu
        self.code: list[CodeType] = []
        if isinstance(entry, bytes):
            self.path = path or _on_disk(entry)
            self.code = _compiled(entry, self.path, original=bool(path))

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(_settings_restored())
            if self.gpu:
                stack.enter_context(torch.cuda.device(self.gpu))
            self.device, self.ready = machine.prepare(self.setup)
            if self.setup.device not in (None, self.ready.device):
                why = self.ready.cuda_obstacle or "see `kit doctor`"
                raise UsageError(f"torch cannot use {self.setup.device}: {why}")
            if machine.is_cuda(self.device):  # graph replay moves to a stream of its own
                stack.callback(torch.cuda.set_stream, torch.cuda.current_stream())
                stack.callback(torch.cuda.synchronize)
            self._restoring = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._restoring.close()

    def trained(self, rows: Rows) -> tuple[nn.Module, Callable[[Rows], Array]]:
        """Returns the trained model, and a function that gives its logits."""
        entry, model = self.train(Batches(rows, self.device))
        predictor = Predictor(entry, model, self.setup, self.device)
        return model, lambda asked: predictor.logits(asked.prompts)

    def load(self, code: CodeType | None) -> Submission:
        if isinstance(self.entry, bytes):
            return submission.load(self.path.with_suffix(".py"), *self.code)
        module = sys.modules[submission.MODULE_NAME] = ModuleType(submission.MODULE_NAME)
        vars(module)["SUBMISSION"] = self.entry
        return self.entry

    def start(self) -> Start:
        return self.order

    def report_position_in(self, seconds: float) -> None:
        pass

    def send(self, message: Message, *blob: bytes | memoryview) -> None:
        self.listener(message)


def rebuilt(source: bytes, checkpoint: bytes, setup: Setup, gpu: int) -> nn.Module:
    """Returns the model that a source and its checkpoint describe, ready for evaluation."""
    start = Start(seconds=1, exact_steps=None, max_steps=None)
    with LocalSession(source, None, setup, start, gpu=gpu) as session:
        return session.rebuild(checkpoint)[1].to(session.device).eval()


@contextmanager
def _settings_restored() -> Iterator[None]:
    draws, dtype = (random.getstate(), np.random.get_state()), torch.get_default_dtype()
    gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    with ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng(gpus))
        stack.enter_context(torch.enable_grad())
        torch.get_num_threads()  # its first call resets OpenMP's
        stack.enter_context(threadpool_limits(None))
        try:
            yield
        finally:
            random.setstate(draws[0])
            np.random.set_state(draws[1])
            torch.set_default_dtype(dtype)
            machine.resume_compiling()
            Budgeted.gauge, Budgeted.sink = lambda: 1.0, None  # as in evaluation


def _compiled(source: bytes, path: Path, *, original: bool) -> list[CodeType]:
    """Compiles the source.

    With `original`, the parts of a joined source get the names and line numbers of the user's own
    files, so that breakpoints work.
    """
    tree = ast.parse(source, path)
    whole = compile(tree, path, "exec", dont_inherit=True)
    lines = source_text(source).split("\n")
    if not original or markers.main_file(lines) != path.name:
        return [whole]
    files = []
    for statement in tree.body:
        file, line = markers.locate(lines, statement.lineno) or (path.name, statement.lineno)
        files.append((path.parent / file, ast.increment_lineno(statement, line - statement.lineno)))
    return [
        compile(ast.Module([s for _, s in part], []), file, "exec", whole.co_flags, True)
        for file, part in groupby(files, lambda pair: pair[0])
    ]


def _on_disk(source: bytes) -> Path:
    """Writes the source to a file, which tracebacks, debuggers and `torch.jit` need."""
    path = Path(_scratch().name, f"model_{hashlib.sha256(source).hexdigest()[:12]}.py")
    path.write_bytes(source)
    return path


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="kit-")
