"""Averages what a submission gives to `spec.log`, without waiting for the device.

Each name has a sum and a count in one table on the device. Adding to them is an ordinary kernel,
so a CUDA graph replays it and `torch.compile` traces it. Outside those, the count and any plain
number stay on the host, which is quicker. The table is read only when the loss is.

A value that cannot be logged adds a note and never fails the run, since Hard ignores every value.
"""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from kit.protocol import MAX_METRICS, METRIC_NAME
from kit.runner.machine import is_cuda


@dataclass(slots=True)
class _Metric:
    row: int
    device_sum: Tensor
    sum: float = 0.0
    count: int = 0


class Metrics:
    def __init__(self, device: torch.device, note: Callable[[str], None]) -> None:
        self.table = torch.zeros(MAX_METRICS, 2, device=device)
        torch._dynamo.mark_static_address(self.table)  # or Inductor would give up its own graphs
        self._on_cuda, self._note = is_cuda(device), note
        self._metrics: dict[str, _Metric] = {}
        self._faults: set[str] = set()

    def log(self, values: Mapping[str, Any]) -> None:
        if torch.compiler.is_compiling() or (
            self._on_cuda and torch.cuda.is_current_stream_capturing()
        ):
            return self._log_in_graph(values)
        for name, value in values.items():
            if not (metric := self._metrics.get(name) or self._open(name)):
                continue
            try:
                if isinstance(value, Tensor):
                    metric.device_sum.add_(_scalar(value))
                else:
                    metric.sum += value.__float__()
                metric.count += 1
            except (AttributeError, TypeError, OverflowError, RuntimeError):
                self._complain(f"takes real numbers and tensors on the model's device: not {name}")

    def take(self) -> dict[str, float]:
        """Returns the mean of each name that was logged since the last call."""
        if not self._metrics:
            return {}
        table, means = self.table.tolist(), {}
        self.table.zero_()
        for name, metric in self._metrics.items():
            total, count = table[metric.row][0] + metric.sum, table[metric.row][1] + metric.count
            metric.sum, metric.count = 0.0, 0
            if count and math.isfinite(total):
                means[name] = total / count
            elif count:
                self._complain(f"left out the points at which {name} was not finite")
        return means

    def _log_in_graph(self, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            real = not value.is_complex() if isinstance(value, Tensor) else False
            if (real or isinstance(value, int | float)) and (row := self._row(name)) >= 0:
                self.table[row, 0].add_(_scalar(value) if real else value)
                self.table[row, 1].add_(1)

    @torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
    def _row(self, name: str) -> int:
        metric = self._metrics.get(name) or self._open(name)
        return metric.row if metric else -1

    def _open(self, name: str) -> _Metric | None:
        if not re.fullmatch(METRIC_NAME, name):
            self._complain("takes names of up to 64 ASCII letters, digits and _ . / -")
        elif (row := len(self._metrics)) == MAX_METRICS:
            self._complain(f"keeps {MAX_METRICS} names, and left out the others")
        else:
            self._metrics[name] = _Metric(row, self.table[row, 0])
        return self._metrics.get(name)

    def _complain(self, fault: str) -> None:
        if fault not in self._faults:
            self._faults.add(fault)
            self._note(f"spec.log {fault}.")


def _scalar(value: Tensor) -> Tensor:
    value = value.detach()
    return value.mean(dtype=torch.float32) if value.ndim else value
