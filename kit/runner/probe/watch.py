"""Intercepts every tensor operation that a submission makes, and records its line."""

import sys
from collections import Counter
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from kit.findings import BusyLine, Finding, Severity
from kit.protocol import MAX_BUSY_LINES
from kit.runner.probe import taint
from kit.runner.probe.remainders import Remainders
from kit.runner.probe.signatures import Numbers
from kit.runner.probe.tables import WINDOW
from kit.runner.probe.taint import (
    ERROR,
    LABEL,
    LEARNED,
    MULTIPLIED,
    PROMPT,
    SQUARED,
    SYNTHETIC,
    WAVE,
    taint_of,
)
from kit.runner.probe.values import Values

# The operations that write by index, with the position of their index argument.
_WRITES = {"index_put": 1} | dict.fromkeys(
    ("scatter", "scatter_add", "scatter_reduce", "index_copy", "index_add", "index_fill"), 2
)
_MANY_KEYS = 32  # more than there are tokens, positions or depths in a batch


def line_in(path: Path) -> int | None:
    """Returns the submission's innermost running line, if there is one."""
    name = str(path)
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code.co_filename != name:
        frame = frame.f_back
    return frame.f_lineno if frame else None


class Watch(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, path: Path, numbers: Numbers | None, values: Values) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.path, self.values = path, values
        self.remainders = Remainders(numbers) if numbers else None
        self.state: dict[int, bool] = {}  # the model's storages: whether each is a parameter's
        self.tensor_lines: set[int] = set()
        self._found: dict[tuple[str, Severity], Finding] = {}
        # Operations on the prompts, by line: all of them, and those that involve weights.
        self._work = Counter[int](), Counter[int]()
        self._multiplied_at: int | None = None

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # nothing is compiled here, and importing the compiler takes a second

    def report(
        self, rule: str, message: str, verdict: Severity = "reject", line: int | None = None
    ) -> None:
        finding = Finding(rule, verdict, line or line_in(self.path), message)
        self._found.setdefault((rule, verdict), finding)

    def see_logits(self, logits: Tensor) -> None:
        if taint_of(logits) & (MULTIPLIED | SQUARED) and self.remainders:
            verdict: Severity = "reject" if taint_of(logits) & MULTIPLIED else "review"
            message = "learned digits are turned into numbers, which are multiplied in code"
            finding = Finding("multiplier", verdict, self._multiplied_at, message)
            self._found.setdefault(("multiplier", verdict), finding)

    def findings(self) -> list[Finding]:
        remainders = self.remainders.findings() if self.remainders else []
        return [*self.values.findings(), *remainders, *self._found.values()]

    def busiest(self) -> list[BusyLine]:
        every, learned = self._work
        return [BusyLine(line, n, learned[line]) for line, n in every.most_common(MAX_BUSY_LINES)]

    def lines(self) -> set[int]:
        """Returns the lines whose values were inspected.

        That excludes a line with enough plain Python arithmetic to have processed the rows one at a
        time.
        """
        python = {key: len(s) for key, s in self.values.series.items() if isinstance(key[1], int)}
        busy = {line for (line, _), count in python.items() if count >= WINDOW}
        return self.tensor_lines.union(line for line, _ in python) - busy

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        name = func.__name__.partition(".")[0]
        if getattr(func, "is_view", False) and name != "lift_fresh":
            return result
        in_place, name = name.endswith("_") and not name.endswith("__"), name.strip("_")
        inputs = taint.tensors_in([*args, *(kwargs or {}).values()])
        outputs = taint.tensors_in(args[:1] if in_place else [result])
        bits = taint.derive(name, inputs)
        if torch.Tag.nondeterministic_seeded in getattr(func, "tags", ()):
            bits |= LEARNED
        if name == "lift_fresh" and self.values.has_rows(result):  # it went by way of Python
            bits |= PROMPT
        if name == "lift_fresh" and self.values.escaped:
            bits |= LEARNED
        line = line_in(self.path)
        if line and name == "local_scalar_dense":
            self.values.see_escape(bits)
        if line and bits & PROMPT:
            self._work[0][line] += 1
            self._work[1][line] += bool(bits & LEARNED)
        if line and outputs and all(map(taint.is_plain, inputs + outputs)):
            self.tensor_lines.add(line)
            if in_place and (storage := outputs[0].untyped_storage()._cdata) in self.state:
                self._examine_write(name, args, self.state[storage])
            if self.remainders:
                bits |= self.remainders.see(name, args, outputs[0], line)
                self._examine_arithmetic(name, inputs, outputs[0], line)
            if bits & (MULTIPLIED | SQUARED):
                self._multiplied_at = self._multiplied_at or line
            if "empty" not in name:
                each = outputs if name.startswith("foreach") else outputs[:1]
                for place, output in enumerate(each):
                    self.values.see_tensor(output, bits, line, (func, place))
        for output in outputs:
            taint.mark(output, bits)
        return result

    def _examine_arithmetic(
        self, name: str, inputs: list[Tensor], output: Tensor, line: int
    ) -> None:
        sources = [
            taint_of(tensor) & (PROMPT | LABEL | LEARNED | WAVE | ERROR) for tensor in inputs
        ]
        if name == "mul" and sorted(sources) == [PROMPT, PROMPT | LEARNED]:
            self.values.see_scaled(output, line)
        is_loss = "loss" in name or "cross_entropy" in name
        if is_loss and len(inputs) > 1 and taint_of(inputs[1]) & ~LEARNED == SYNTHETIC:
            self.report("multiplier", "the targets are products that the file worked out itself")

    def _examine_write(self, name: str, args: tuple[Any, ...], into_parameter: bool) -> None:
        given = taint.derive("", taint.tensors_in(args[1:]))
        if given & (LABEL | LEARNED) != LABEL:
            return
        keys = taint.tensors_in([args[_WRITES[name]]] if name in _WRITES else [])
        by_prompt = any(taint_of(k) & PROMPT and len(k.unique()) >= _MANY_KEYS for k in keys)
        if by_prompt or (into_parameter and args[0].numel() > _MANY_KEYS):
            self.report("stored_labels", "labels go into the model's state with no gradient")
