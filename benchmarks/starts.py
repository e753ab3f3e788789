"""What a run costs besides training: its time to start, and the memory for its checkpoint."""

import json
import os
import time
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median
from unittest.mock import patch

import psutil

from benchmarks.official import TRIVIAL, Official
from benchmarks.server_setup import Served
from benchmarks.timing import KIT, Rows, shown, timed
from benchmarks.workbench import Desk
from kit import paths
from kit.data import catalog
from kit.judge import launch
from kit.judge.grade import grade
from kit.judge.job import Job
from kit.judge.limits import Limits
from kit.judge.result import Check
from kit.judge.sandbox import Sandbox
from kit.sandbox import selftest
from kit.sandbox.processes import descendants

TRIES = 3
QUICK_SECONDS = 6  # a file that takes longer to grade gets fewer seeds, and one try
ONE_STEP = b"\nimport dataclasses\nSUBMISSION = dataclasses.replace(SUBMISSION, max_steps=1)\n"
LARGE = """import torch
from benchmark import OptimizerBundle, Submission

class Large(torch.nn.Module):
    def __init__(self, spec):
        super().__init__()
        self.config, width = spec, int(({weights} / {layers}) ** 0.5)
        self.embed = torch.nn.Embedding(spec.vocab_size, spec.vocab_size)
        self.layers = torch.nn.ParameterList(torch.rand(width, width) for _ in range({layers}))

    def forward(self, input_ids, attention_mask):
        return self.embed(input_ids) * sum(layer[0, 0] for layer in self.layers), None

SUBMISSION = Submission(Large, lambda m, _: OptimizerBundle(torch.optim.SGD(m.parameters(), 1e-6)))
"""
_edits = count()


class _Commands:
    """One file and one dataset. Each command finds the file just edited."""

    def __init__(self, scratch: Path, source: bytes, dataset: object, **variables: str) -> None:
        self.folder, self.source, self.dataset = scratch, source, dataset
        self.env = os.environ | variables

    def edited(self) -> bytes:
        return self.source + b"\n# edit %d\n" % next(_edits)

    def run(self, command: str, *more: object) -> float:
        (file := self.folder / "model.py").write_bytes(self.edited())
        (self.folder / "model-best.py").unlink(missing_ok=True)
        words = *KIT, command, file, "--dataset", self.dataset, "--steps", 1, *more
        return timed(*words, cwd=self.folder, env=self.env)[0]

    def further(self, command: str, extra: int) -> float:
        few, many = (self.run(command, "--seeds", seeds) for seeds in (2, 2 + extra))
        return (many - few) / extra


def _submitted(server: Served, key: str, commands: _Commands) -> float:
    with server.client(key) as client:
        entry, began = {"file": ("model.py", commands.edited() + ONE_STEP)}, time.perf_counter()
        answer = client.post("/api/submissions", files=entry, data={"dataset": "e5"})
        url = answer.raise_for_status().json()["status_url"]
        while (run := client.get(url).json())["status"] not in ("succeeded", "failed"):
            time.sleep(0.1)
    assert run["status"] == "succeeded", run
    return time.perf_counter() - began


def times(scratch: Path, official: Official | None, entries: Path | None) -> Rows:
    """Given a folder of entries, the one nearest to 8 KB stands for a real file."""
    desk = Desk(scratch / "starts", 1)
    real = paths.baselines()["digit_step"]
    if entries:
        real = min(entries.glob("*.py"), key=lambda path: abs(path.stat().st_size - 8000))
    trivial = _Commands(desk.folder, TRIVIAL.read_bytes(), desk.toml)
    entry = _Commands(desk.folder, real.read_bytes(), desk.toml)
    cases = {
        "`TRIVIAL`": (trivial, TRIVIAL),
        "the same, under Landlock": (
            _Commands(desk.folder, trivial.source, desk.toml, PATH=os.devnull),
            None,
        ),
        "a real entry of 8 KB" if entries else "`digit_step`": (entry, real if entries else None),
        "the same, on `hard-practice`": (
            _Commands(desk.folder, entry.source, "hard-practice"),
            None,
        ),
    }
    key = json.loads(timed(*KIT, "admin", "user", "add", "entrant", "--json")[1])["api_key"]
    yield [
        *("File", "`kit grade`", "Each further seed", "Each further sweep trial"),
        *("Through the server", "The official runner"),
    ]
    with (scratch / "starts.log").open("w") as log, Served(paths.home(), log=log) as server:
        for name, (commands, theirs) in cases.items():
            quick = commands.run("grade") < QUICK_SECONDS  # this also builds the dataset
            extra, repeats = (10, TRIES) if quick else (2, 1)
            cells: list[Callable[[], float] | None] = [
                partial(commands.run, "grade"),
                partial(commands.further, "grade", extra),
                partial(commands.further, "sweep", extra),
                None,
                partial(_official, official, theirs, desk.toml) if official and theirs else None,
            ]
            if commands in (trivial, entry):
                cells[3] = partial(_submitted, server, key, commands)
            tries = [[cell() if cell else 0 for cell in cells] for _ in range(repeats)]
            yield [name, *(shown(m) if (m := median(t)) else "" for t in zip(*tries, strict=True))]


def _official(official: Official, file: Path, recipe: Path) -> float:
    return official.call("benchmark.runner", *official.running(file, recipe, max_steps=1))[0]


def memory() -> Rows:
    """The most that each process held, by the kernel's own record, for a model at the cap."""
    weights, peaks = Limits().elements - 10_000, dict[str, int]()

    def peak(process: psutil.Process) -> int:
        status = Path(f"/proc/{process.pid}/status").read_text()
        return 1024 * int(status.split("VmHWM:")[1].split()[0])

    def reset(process: psutil.Process) -> None:
        Path(f"/proc/{process.pid}/clear_refs").write_text("5")

    class Measured(Sandbox):
        def close(self) -> None:
            if self.running:
                peaks[self.role] = peak(descendants(self.box.launcher.root)[-1])
            super().close()

    yield ["Weights", "Trainer", "Evaluator", "Probes after training", "Judge"]
    host = launch.Host(isolation=selftest.choose())
    for layers in (50, 1):
        source = LARGE.format(weights=weights, layers=layers).encode()
        passed = Check(status="passed", verdict="pass")  # the checks before training load nothing
        job = Job(source=source, dataset=catalog.load("e1"), steps=1, device="cpu", checked=passed)
        reset(psutil.Process())
        with patch("kit.judge.run.Sandbox", Measured):
            result = grade(job, host)
        assert (result.status, result.verdict) == ("scored", "pass"), result
        assert result.parameters
        found = [*map(peaks.get, ("train", "predict", "probe")), peak(psutil.Process())]
        size = 4 * result.parameters
        label = f"{size / 1e9:.1f} GB in {layers} tensor{'s' * (layers > 1)}"
        yield [label, *(f"{(each or 0) / size:.1f} times" for each in found)]
