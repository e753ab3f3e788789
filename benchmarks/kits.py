"""Runs a file on either kit through its command line, and reads what it reports."""

import json
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from kit.data import catalog
from kit.data.recipe import RecurrenceRecipe

KIT = [sys.executable, "-m", "kit"]


@dataclass(frozen=True)
class Run:
    wall_seconds: float
    steps: int = 0
    train_seconds: float = 0
    final_loss: float = 0
    accuracy: float = 0
    error: str | None = None

    @property
    def rate(self) -> float:
        return self.steps / self.train_seconds

    @property
    def overhead(self) -> float:
        return self.wall_seconds - self.train_seconds


def timed(*command: object, cwd: Path | None = None) -> tuple[float, str, str]:
    began = time.perf_counter()
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    return time.perf_counter() - began, done.stdout, done.stderr


def ours(file: Path, dataset: object, device: str, *budget: object) -> Run:
    options = "--dataset", dataset, "--device", device, "--json"
    wall, out, _ = timed(*KIT, "grade", file, "--no-checks", *options, *budget)
    result = json.loads(out)
    if result["error"]:
        return Run(wall, error=result["error"]["message"])
    return Run(wall, *(result[k] for k in ("steps", "train_seconds", "final_loss", "accuracy")))


@dataclass(frozen=True)
class Official:
    checkout: Path
    scratch: Path
    device: str

    def folder(self, name: str) -> Path:
        if not (self.scratch / name).exists():
            self.generate(name)
        return self.scratch / name

    def generate(self, name: str) -> float:
        """Has its generator make one of the practice sets, and returns the seconds taken."""
        recipe = catalog.read_recipe(catalog.bundled()[name])
        assert isinstance(recipe, RecurrenceRecipe)
        seen, (train, test, ood) = recipe.moduli["seen"], recipe.splits.values()
        ladder, unseen_ladder = recipe.ladders.values()
        rows = train.rows[0] + test.rows[0]
        share = round(train.rows[0] / rows, 1)
        options: dict[str, object] = {
            "output_dir": self.scratch / name,
            "time_steps": [depth for depth, _ in train.depths],
            "examples_per_setting": rows,
            "train_fraction": share,
            "test_fraction": round(1 - share, 1),
            "ood_time_steps": [depth for depth, _ in ood.depths],
            "ood_examples_per_setting": ood.rows[0],
            "depth_evaluation_time_steps": [depth for depth, _ in ladder.depths],
            "depth_evaluation_examples_per_setting": ladder.rows[0],
            "ood_n_depth_evaluation_modulus_bits": recipe.moduli["unseen"].bits,
            "ood_n_depth_evaluation_examples_per_setting": unseen_ladder.rows[0],
            "split_group": "prompt",
            "separate_input_output": "true",
            "seed": 45,
        }
        if seen.factors:
            options["fixed_p"], options["fixed_q"] = seen.factors[0]
        else:
            options["modulus_bits"] = seen.bits
        flags = [f"--{key}={value}" for key, value in options.items()]
        wall, _, error = timed(sys.executable, "-m", "data.squaring_mod", *flags, cwd=self.checkout)
        if not (self.scratch / name / "train.jsonl").exists():
            raise RuntimeError(error)
        return wall

    def run(
        self, file: Path, name: str, seconds: float, steps: int = 10**6, workers: int = 0
    ) -> Run:
        template = self.checkout / "benchmark/manifests/h100_easy_e1.json"
        manifest = json.loads(template.read_text())
        manifest["data"] |= {"data_root": str(self.folder(name)), "num_workers": workers}
        manifest["runtime"] |= {"total_training_time_seconds": seconds, "max_steps": steps}
        if self.device == "cpu":
            manifest["data"]["pin_memory"] = False
            manifest["runtime"] |= {"device": "cpu", "dtype": "float32", "amp": False}
        (path := self.scratch / "manifest.json").write_text(json.dumps(manifest))
        options = "--manifest", path, "--submission-file", file
        wall, out, error = timed(
            sys.executable, "-m", "benchmark.runner", *options, cwd=self.checkout
        )
        if "RESULT_JSON=" not in out:
            return Run(wall, error=error.strip().split("\n")[-1])
        result = json.loads(out.rpartition("RESULT_JSON=")[2])
        seed = result["seeds"][0]
        return Run(
            wall_seconds=wall,
            steps=seed["completed_training_steps"],
            train_seconds=seed["training_seconds"],
            final_loss=seed["final_train_loss"],
            accuracy=result["score"]["mean_exact_accuracy"],
        )
