"""A checkout of the official kit: the words for its generator and its runner, and their results."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.timing import timed
from kit.data import catalog
from kit.data.recipe import RecurrenceRecipe

TRIVIAL = Path(__file__).resolve().with_name("trivial.py")


@dataclass(frozen=True)
class Official:
    checkout: Path
    python: str
    scratch: Path
    device: str

    @property
    def env(self) -> dict[str, str]:
        return os.environ | {"PYTHONPATH": str(self.checkout)}

    @property
    def baseline(self) -> Path:
        return self.checkout / "submissions/baseline_adamw/submission.py"

    def call(self, *words: object) -> tuple[float, str]:
        return timed(self.python, "-m", *words, cwd=self.scratch, env=self.env)

    def folder(self, recipe: Path) -> Path:
        if not (folder := self.scratch / recipe.stem).exists():
            self.call("data.squaring_mod", *self.generating(recipe, folder))
        return folder

    def generating(self, path: Path, folder: Path) -> list[str]:
        """Its generator's options for a recipe that is shaped like a practice set."""
        recipe = catalog.read_recipe(path)
        assert isinstance(recipe, RecurrenceRecipe)
        seen, (train, test, ood) = recipe.moduli["seen"], recipe.splits.values()
        ladder, unseen_ladder = recipe.ladders.values()
        rows = train.rows[0] + test.rows[0]
        share = round(train.rows[0] / rows, 1)
        options: dict[str, object] = {
            "output_dir": folder,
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
        return [f"--{key}={value}" for key, value in options.items()]

    def running(self, file: Path, recipe: Path, workers: int = 0, **runtime: float) -> list[str]:
        """Its runner's options, with a manifest that is its own for e1 but for what is given."""
        template = self.checkout / "benchmark/manifests/h100_easy_e1.json"
        manifest = json.loads(template.read_text())
        manifest["data"] |= {"data_root": str(self.folder(recipe)), "num_workers": workers}
        manifest["runtime"] |= runtime
        if self.device == "cpu":
            manifest["data"]["pin_memory"] = False
            manifest["runtime"] |= {"device": "cpu", "dtype": "float32", "amp": False}
        (path := self.scratch / "manifest.json").write_text(json.dumps(manifest))
        return [f"--manifest={path}", f"--submission-file={file}", "--include-structured-metrics"]

    def result(self, file: Path, dataset: str, workers: int = 0, **runtime: float) -> Any:
        options = self.running(file, catalog.bundled()[dataset], workers, **runtime)
        return json.loads(self.call("benchmark.runner", *options)[1].rpartition("RESULT_JSON=")[2])
