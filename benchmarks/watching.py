"""What `spec.log` and `--validate` cost: `python -m benchmarks.watching`."""

from pathlib import Path
from statistics import median
from time import perf_counter, process_time
from typing import Any

import torch

from benchmark import Budgeted
from benchmarks import trivial
from kit import lab
from kit.runner.metrics import Metrics

TRIVIAL = Path(trivial.__file__)
STEPS, CALLS, TRIES, POINTS = 1000, 20_000, 5, 10
OPTIONS: dict[str, Any] = {"dataset": "easy", "device": "cpu", "threads": 1}


def step_seconds() -> float:
    """The difference between a long run and a short one, which leaves out their start."""
    spent = []
    for steps in (100, 100 + STEPS):
        began = process_time()
        lab.debug(TRIVIAL, steps=steps, **OPTIONS)
        spent.append(process_time() - began)
    return (spent[1] - spent[0]) / STEPS


def call_seconds(value: float | torch.Tensor) -> float:
    spec, Budgeted.sink = Budgeted(), Metrics(torch.device("cpu"), print).log
    began = process_time()
    for _ in range(CALLS):
        spec.log(value=value)
    return (process_time() - began) / CALLS


def point_seconds() -> float:
    spent = []
    for points in (0, POINTS):
        began = perf_counter()
        lab.grade(TRIVIAL, steps=100, no_checks=True, validate=points, **OPTIONS)
        spent.append(perf_counter() - began)
    return (spent[1] - spent[0]) / POINTS


def main() -> None:
    step = median(step_seconds() for _ in range(TRIES))
    print(f"A trivial step: {step * 1e6:,.0f} µs of CPU time")
    tensor = torch.ones(1, requires_grad=True)[0]
    values: dict[str, float | torch.Tensor] = {"number": 0.5, "scalar tensor": tensor}
    for name, value in values.items():
        call = median(call_seconds(value) for _ in range(TRIES))
        print(f"Logging a {name}: {call * 1e6:.1f} µs, {call / step:.2%} of that step")
    print(f"A point of --validate: {median(point_seconds() for _ in range(TRIES)):.2f} s")


if __name__ == "__main__":
    main()
