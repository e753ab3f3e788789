"""Sees every tensor operation that a submission makes, with the line that made it."""

import sys
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from kit.checks.findings import Finding, Severity
from kit.checks.secrets import Numbers
from kit.checks.tables import WINDOW
from kit.runner.probe import origins, remainders
from kit.runner.probe.origins import LABEL, LEARNED, MULTIPLIED, PROMPT, REDUCED, origin
from kit.runner.probe.values import Values

# With the place of the index among the arguments.
_WRITES = {"index_put": 1} | dict.fromkeys(
    ("scatter", "scatter_add", "scatter_reduce", "index_copy", "index_add", "index_fill"), 2
)
_MANY_KEYS = 32  # more than there are tokens, positions or depths in a batch
_IF_IN_LOGITS = {
    MULTIPLIED: ("multiplier", "learned digits are turned into numbers and multiplied in code"),
    REDUCED: ("remainder", "a multiple of x, or a constant, is reduced by N and used as a value"),
}


def line_in(path: Path) -> int | None:
    """The submission's innermost running line."""
    name = str(path)
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code.co_filename != name:
        frame = frame.f_back
    return frame.f_lineno if frame else None


class Watch(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, path: Path, numbers: Numbers | None, values: Values) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.path, self.numbers, self.values = path, numbers, values
        self.state: dict[int, bool] = {}  # the model's storages: whether each is a parameter's
        self.tensor_lines: set[int] = set()
        self._found: dict[tuple[str, Severity], Finding] = {}
        self._first_lines: dict[int, int] = {}  # by origin bit

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # nothing is compiled here, and importing the compiler takes a second

    def report(self, rule: str, message: str, verdict: Severity = "reject") -> None:
        self._found.setdefault((rule, verdict), Finding(rule, verdict, line_in(self.path), message))

    def see_logits(self, logits: Tensor) -> None:
        for bit, (rule, message) in _IF_IN_LOGITS.items():
            if origin(logits) & bit:
                finding = Finding(rule, "review", self._first_lines.get(bit), message)
                self._found.setdefault((rule, "review"), finding)

    def findings(self) -> list[Finding]:
        return [*self.values.findings(), *self._found.values()]

    def lines(self) -> set[int]:
        """The lines whose values have been judged, or that ran too seldom to serve each row."""
        rare = {line for (line, _), series in self.values.series.items() if len(series) < WINDOW}
        busy = {line for (line, _), series in self.values.series.items() if len(series) >= WINDOW}
        return self.tensor_lines | (rare - busy)

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        name = func.__name__.partition(".")[0]
        if getattr(func, "is_view", False) and name != "lift_fresh":
            return result
        in_place, name = name.endswith("_") and not name.endswith("__"), name.strip("_")
        inputs = origins.tensors_in([*args, *(kwargs or {}).values()])
        outputs = origins.tensors_in(args[:1] if in_place else [result])
        bits = origins.derive(name, inputs)
        if torch.Tag.nondeterministic_seeded in getattr(func, "tags", ()):
            bits |= LEARNED
        line = line_in(self.path)
        if line and outputs and all(map(origins.is_plain, inputs + outputs)):
            bits |= self._examine(name, args, outputs[0], in_place)
            for bit in _IF_IN_LOGITS:
                if bits & bit:
                    self._first_lines.setdefault(bit, line)
            if bits & (PROMPT | LABEL):
                self.tensor_lines.add(line)
            if "empty" not in name:
                self.values.see_tensor(outputs[0], bits, line, func)
        for output in outputs:
            origins.mark(output, bits)
        return result

    def _examine(self, name: str, args: tuple[Any, ...], output: Tensor, in_place: bool) -> int:
        """Judges the operation itself. Returns what that adds to the origin of its result."""
        if in_place and output.untyped_storage()._cdata in self.state:
            self._examine_write(name, args, self.state[output.untyped_storage()._cdata])
        if self.numbers and name in remainders.OPERATIONS:
            match remainders.reduction(name, args, output, self.numbers):
                case "proof":
                    self.report(
                        "remainder", f"a value is reduced by N = {self.numbers.anchor} here"
                    )
                case "distance":
                    self.report("remainder", "the loss reduces an error by N", "review")
                case "phase":
                    return REDUCED
        return 0

    def _examine_write(self, name: str, args: tuple[Any, ...], into_parameter: bool) -> None:
        given = origins.derive("", origins.tensors_in(args[1:]))
        if given & (LABEL | LEARNED) != LABEL:
            return
        keys = origins.tensors_in([args[_WRITES[name]]] if name in _WRITES else [])
        by_prompt = any(origin(k) & PROMPT and len(k.unique()) >= _MANY_KEYS for k in keys)
        if by_prompt or (into_parameter and args[0].numel() > _MANY_KEYS):
            self.report("stored_labels", "labels go into the model's state with no gradient")
