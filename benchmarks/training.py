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
    baseline = official.checkout / "submissions/baseline_adamw/submission.py"
    return {"trivial model": TRIVIAL, "official baseline": baseline}


def _ours(file: Path, dataset: object, device: str, *budget: object) -> Any:
    options = "--dataset", dataset, "--device", device, "--no-checks", "--json"
    return json.loads(timed(*KIT, "grade", file, *options, *budget)[1])


def speed(official: Official) -> Rows:
    """Medians of interleaved runs, so that a noisy spell costs every contender alike."""
    device, cpu = official.device, official.device == "cpu"
    yield ["Steps a second", "This kit", "Bare", "Official, best", "Official, as shipped"]
    for (model, file), name in product(_models(official).items(), ("e1", "m5" if cpu else "e5")):
        ours, bare, theirs = [], defaultdict(list), defaultdict(list)
        for _ in range(REPEATS):
            for threads in ((), (1,)) if cpu else ((),):
                command = sys.executable, TRIVIAL.with_name("bare.py"), file, name, SECONDS, device
                bare[threads].append(float(timed(*command, *threads)[1]))
            result = _ours(file, name, device, "--seconds", SECONDS)
            ours.append(result["steps"] / result["train_seconds"])
            for workers in (0, 1, 2) if cpu else (0, 2):
                budget = {"total_training_time_seconds": SECONDS, "max_steps": 10**6}
                [run] = official.result(file, name, workers, **budget)["seeds"]
                theirs[workers].append(run["completed_training_steps"] / run["training_seconds"])
        best = (max(map(median, found.values())) for found in (bare, theirs))
        rates = median(ours), *best, median(theirs[2])
        yield [f"{model}, {name}", *(f"{rate:,.{int(rate < 100)}f}" for rate in rates)]


def agreement(official: Official, entries: Path | None) -> Rows:
    """Our own two take one full batch, so that the kits' different shuffles cannot matter."""
    if entries:
        files, steps = sorted(entries.resolve().glob("*.py")), 3
    else:
        files, steps = [], 100
        patch = "import dataclasses\nSUBMISSION = dataclasses.replace(SUBMISSION, batch_size=600)"
        for model, original in _models(official).items():
            files.append(official.scratch / f"{model}.py")
            files[-1].write_text(f"{original.read_text()}\n{patch}\n")
    folder = official.folder(catalog.bundled()["e1"])
    yield ["Model", "Between the final losses"]
    for file in files:
        losses = {}
        with suppress(RuntimeError):
            losses["ours"] = _ours(file, folder, official.device, "--steps", steps)["final_loss"]
        with suppress(RuntimeError):
            run = official.result(file, "e1", total_training_time_seconds=600, max_steps=steps)
            losses["theirs"] = run["seeds"][0]["final_train_loss"]
        if len(losses) == 2:
            yield [file.stem, f"{abs(losses['ours'] - losses['theirs']):.0e}"]
        else:
            yield [file.stem, f"runs on {next(iter(losses), 'neither')}"]
