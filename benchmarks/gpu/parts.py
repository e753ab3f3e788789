"""The parts of the GPU benchmark. Each yields the rows of one table."""

import json
import os
import signal
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from benchmarks import training
from benchmarks.official import Official
from benchmarks.timing import KIT, timed
from kit import paths
from kit.paths import STARTER

# In order of importance, each with the most seconds that it may take.
PARTS = {"grade": 120, "tests": 150, "speed": 180, "replay": 90, "rules": 120, "baselines": 300}
REPORTING_SECONDS = 15  # of a part's time, kept for pytest to stop in
FAILED = "failed"
TESTS = paths.PACKAGE.parent / "tests" / "gpu"
RULES = TESTS / "test_rules_in_bfloat16.py"

Row = dict[str, object]


class Measurer:
    def __init__(self, device: str, scratch: Path, official: Official | None) -> None:
        self.device, self.scratch, self.official = device, scratch, official
        self.errors: list[str] = []
        self.short = device == "cpu"
        self.seconds, self.datasets = (1, ["e1"]) if self.short else (10, ["e1", "e5"])
        self.eager: dict[str, float | str] = {}  # steps a second, by dataset

    def grade(self) -> Iterator[Row]:
        options = "--device", self.device, "--seconds", max(3, self.seconds), "--json"
        seconds, printed = timed(*KIT, "grade", STARTER, *options)
        result = json.loads(printed)
        yield {
            "Device": result["device_name"],
            "torch": result["torch_version"],
            "Sandbox": result["isolation"],
            "Verdict": result["verdict"],
            "Steps": result["steps"],
            "Score, %": 100 * result["accuracy"],
            "Certified T": result["ladders"]["seen_n"]["certified"] or "none",
            "Seconds besides training": seconds - result["train_seconds"],
        }

    def tests(self) -> Iterator[Row]:
        yield self._pytest("plain", TESTS, f"--ignore={RULES}")

    def rules(self) -> Iterator[Row]:
        yield self._pytest("conditional_subtraction", RULES)

    def speed(self) -> Iterator[Row]:
        for dataset in self.datasets:
            arguments = self._model(cuda_graph=False), dataset, self.seconds
            row: Row = {"Steps a second": dataset, "This kit": self._eager(dataset)}
            row["Bare loop"] = self._tried(partial(training.bare_rate, *arguments, self.device))
            for workers in (0, 2) if self.official else ():
                assert self.official
                rate = partial(training.official_rate, self.official, *arguments, workers)
                row[f"Official kit, {workers} loader workers"] = self._tried(rate)
            yield row

    def replay(self) -> Iterator[Row]:
        for dataset in self.datasets:
            replayed = self._rate(self._model(cuda_graph=True), dataset)
            yield {"Steps a second": dataset, "Eager": self._eager(dataset), "Replayed": replayed}

    def baselines(self) -> Iterator[Row]:
        for name in ["digit_step"] if self.short else paths.baselines():
            row: Row = {"Baseline": f"`{name}`", "Steps a second": FAILED, "Score, %": FAILED}
            result = self._tried(partial(self._graded, name, "easy", min(4, self.seconds)))
            if isinstance(result, dict):
                row["Steps a second"] = result["steps"] / result["train_seconds"]
                row["Score, %"] = 100 * result["accuracy"]
            yield row

    def _model(self, *, cuda_graph: bool) -> Path:
        """Writes the official baseline, or without a checkout the bundled Transformer."""
        model = self.official.baseline if self.official else paths.baselines()["transformer"]
        if self.official and not cuda_graph:  # its own kit knows no such option
            return model
        return training.changed(model, self.scratch / "model.py", f"cuda_graph={cuda_graph}")

    def _eager(self, dataset: str) -> float | str:
        if dataset not in self.eager:
            self.eager[dataset] = self._rate(self._model(cuda_graph=False), dataset)
        return self.eager[dataset]

    def _rate(self, file: Path, dataset: str) -> float | str:
        result = self._tried(partial(self._graded, file, dataset, self.seconds))
        return FAILED if result == FAILED else result["steps"] / result["train_seconds"]

    def _graded(self, file: object, dataset: str, seconds: float) -> Any:
        result = training.graded(file, dataset, self.device, "--seconds", seconds, "--no-trace")
        self.errors += [f"{file}: {note}" for note in result["notes"] if "cuda_graph" in note]
        return result

    def _tried(self, measurement: Callable[[], Any]) -> Any:
        try:
            return measurement()
        except RuntimeError as error:
            self.errors.append(str(error))
            return FAILED

    def _pytest(self, sample: str, *selection: object) -> Row:
        """Runs tests on the real GPU. The short form runs a `sample` on the simulated one."""
        report, workers = self.scratch / "tests.xml", min(12, os.cpu_count() or 1)
        options = ["-m", "gpu", f"--numprocesses={workers}", "--dist=load"]
        if self.short:
            options = ["-m", "not gpu", "-k", sample, "--numprocesses=0"]
        report.unlink(missing_ok=True)
        command = [sys.executable, "-m", "pytest", *selection, *options, f"--junitxml={report}"]
        with (log := self.scratch / "tests.log").open("w") as file:
            tests = subprocess.Popen(list(map(str, command)), stdout=file, stderr=file)
        try:
            tests.wait(signal.getitimer(signal.ITIMER_REAL)[0] - REPORTING_SECONDS)
        except subprocess.TimeoutExpired:
            self.errors.append("the tests were stopped before they had all run")
            tests.send_signal(signal.SIGINT)  # pytest still reports those that have
            tests.wait()
        finally:
            tests.kill()
        if not report.exists():
            raise RuntimeError(f"pytest did not run: {log.read_text()[-2000:]}")
        counts = Counter(Passed=0, Failed=0, Skipped=0)
        for case in ElementTree.parse(report).iter("testcase"):
            outcome = next((e for e in case if e.tag in ("failure", "error", "skipped")), None)
            if outcome is None:
                counts["Passed"] += "name" in case.attrib  # an interrupted test has none
            else:
                counts["Skipped" if outcome.tag == "skipped" else "Failed"] += 1
                self.errors.append(f"{case.get('name')}: {outcome.get('message', '')[:2000]}")
        if not counts["Passed"]:
            raise RuntimeError("no test passed")
        return dict(counts)
