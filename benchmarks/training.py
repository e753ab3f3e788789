"""The training loop beside a bare one and the official one: its speed, and that they agree."""

import json
import sys
from collections import defaultdict
from contextlib import suppress
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.official import TRIVIAL, Official
from benchmarks.timing import KIT, Rows, timed
from kit.data import catalog

SECONDS, REPEATS = 10, 3


def _models(official: Official) -> dict[str, Path]:
    return {"trivial model": TRIVIAL, "official baseline": official.baseline}


def changed(original: Path, copy: Path, option: str) -> Path:
    """Writes a copy of a submission with one option of its `Submission` replaced."""
    patch = f"import dataclasses\nSUBMISSION = dataclasses.replace(SUBMISSION, {option})"
    copy.write_text(f"{original.read_text()}\n{patch}\n")
    return copy


def graded(file: object, dataset: object, device: str, *budget: object) -> Any:
    options = "--dataset", dataset, "--device", device, "--no-checks", "--json"
    return json.loads(timed(*KIT, "grade", file, *options, *budget)[1])


def bare_rate(file: Path, dataset: str, seconds: float, device: str, *threads: int) -> float:
    command = sys.executable, "-m", "benchmarks.bare", file, dataset, seconds, device
    return float(timed(*command, *threads, cwd=TRIVIAL.parent.parent)[1])


def official_rate(
    official: Official, file: Path, dataset: str, seconds: float, workers: int
) -> float:
    budget = {"total_training_time_seconds": seconds, "max_steps": 10**6}
    [run] = official.result(file, dataset, workers, **budget)["seeds"]
    return float(run["completed_training_steps"] / run["training_seconds"])


def speed(official: Official) -> Rows:
    """Medians of interleaved runs, so that a noisy spell costs every contender alike."""
    device, cpu = official.device, official.device == "cpu"
    yield ["Steps a second", "This kit", "Bare", "Official, best", "Official, as shipped"]
    for (model, file), name in product(_models(official).items(), ("e1", "m5" if cpu else "e5")):
        ours, bare, theirs = [], defaultdict(list), defaultdict(list)
        for _ in range(REPEATS):
            for threads in ((), (1,)) if cpu else ((),):
                bare[threads].append(bare_rate(file, name, SECONDS, device, *threads))
            result = graded(file, name, device, "--seconds", SECONDS)
            ours.append(result["steps"] / result["train_seconds"])
            for workers in (0, 1, 2) if cpu else (0, 2):
                theirs[workers].append(official_rate(official, file, name, SECONDS, workers))
        best = (max(map(median, found.values())) for found in (bare, theirs))
        rates = median(ours), *best, median(theirs[2])
        yield [f"{model}, {name}", *(f"{rate:,.{int(rate < 100)}f}" for rate in rates)]


def agreement(official: Official, entries: Path | None) -> Rows:
    """Our own two take one full batch, so that the kits' different shuffles cannot matter."""
    if entries:
        files, steps = sorted(entries.resolve().glob("*.py")), 3
    else:
        files, steps = [], 100
        for model, original in _models(official).items():
            files.append(changed(original, official.scratch / f"{model}.py", "batch_size=600"))
    folder = official.folder(catalog.bundled()["e1"])
    yield ["Model", "Between the final losses"]
    for file in files:
        losses = {}
        with suppress(RuntimeError):
            losses["ours"] = graded(file, folder, official.device, "--steps", steps)["final_loss"]
        with suppress(RuntimeError):
            run = official.result(file, "e1", total_training_time_seconds=600, max_steps=steps)
            losses["theirs"] = run["seeds"][0]["final_train_loss"]
        if len(losses) == 2:
            yield [file.stem, f"{abs(losses['ours'] - losses['theirs']):.0e}"]
        else:
            yield [file.stem, f"runs on {next(iter(losses), 'neither')}"]
