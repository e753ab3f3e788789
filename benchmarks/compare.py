"""Measures this kit beside a checkout of the official one. docs/speed.md has the figures.

python -m benchmarks.compare CHECKOUT [--part NAME] [--entries FOLDER]
"""

import os
import sys
import tempfile
from collections import defaultdict
from itertools import product
from pathlib import Path
from statistics import median
from typing import Annotated

import typer

from benchmarks.kits import KIT, Official, ours, timed

HERE = Path(__file__).resolve().parent
SETS = [f"{tier}{number}" for tier in "em" for number in range(1, 11)]
BASELINE = "submissions/baseline_adamw/submission.py"


def startup() -> None:
    print(f"kit --help: {median(timed(*KIT, '--help')[0] for _ in range(11)):.2f} s")


def data(official: Official, home: Path) -> None:
    def megabytes(*folders: Path) -> float:
        return sum(p.stat().st_size for f in folders for p in f.rglob("*") if p.is_file()) / 1e6

    seconds = timed(*KIT, "data", "build", *SETS)[0]
    print(f"20 sets, ours: {seconds:.1f} s, {megabytes(home):.1f} MB")
    seconds = sum(map(official.generate, SETS))
    print(f"20 sets, official: {seconds:.1f} s, {megabytes(*map(official.folder, SETS)):.1f} MB")


def loop(official: Official, seconds: float, repeats: int, models: list[str]) -> None:
    """Medians of interleaved runs, so that a noisy spell costs every contender alike."""
    device, cpu = official.device, official.device == "cpu"
    files = {"trivial": HERE / "trivial.py", "official": official.checkout / BASELINE}
    for model, name in product(models, ("e1", "m5") if cpu else ("e1", "e5")):
        file, bare, runs = files[model], defaultdict(list), defaultdict(list)
        for _ in range(repeats):
            command = sys.executable, HERE / "bare.py", file, name, seconds, device
            bare["bare"].append(float(timed(*command)[1]))
            if cpu:
                bare["bare, one thread"].append(float(timed(*command, 1)[1]))
            runs["ours"].append(ours(file, name, device, "--seconds", seconds))
            for workers in (0, 1, 2) if cpu else (0, 2):
                run = official.run(file, name, seconds, workers=workers)
                runs[f"official, {workers} workers"].append(run)
        print(f"{model} model on {name}")
        for label, rates in bare.items():
            print(f"  {label}: {median(rates):.1f} steps/s")
        for label, found in runs.items():
            if errors := [run.error for run in found if run.error]:
                print(f"  {label}: failed: {errors[0]}")
                continue
            rate, overhead = median(r.rate for r in found), median(r.overhead for r in found)
            print(f"  {label}: {rate:.1f} steps/s, {overhead:.1f} s outside training")


def changed(official: Official, original: Path, setting: str) -> Path:
    patch = f"import dataclasses\nSUBMISSION = dataclasses.replace(SUBMISSION, {setting})"
    (file := official.scratch / "changed.py").write_text(f"{original.read_text()}\n{patch}\n")
    return file


def answer(official: Official) -> None:
    """One full batch, so that the two kits' different shuffles cannot matter."""
    for original in (HERE / "trivial.py", official.checkout / BASELINE):
        file = changed(official, original, "batch_size=600")
        for steps in (10, 100):
            print(f"{original.name}, {steps} steps: {both(official, file, steps)}")


def both(official: Official, file: Path, steps: int) -> str:
    mine = ours(file, official.folder("e1"), official.device, "--steps", steps)
    theirs = official.run(file, "e1", 600, steps)
    if mine.error or theirs.error:
        return f"ours: {mine.error or 'runs'}; official: {theirs.error or 'runs'}"
    return (
        f"loss {mine.final_loss:.6f} and {theirs.final_loss:.6f}, "
        f"{abs(mine.final_loss - theirs.final_loss):.0e} apart; "
        f"accuracy {mine.accuracy:.4f} and {theirs.accuracy:.4f}"
    )


def main(
    checkout: Path,
    part: Annotated[list[str], typer.Option()] = ["startup", "data", "loop", "answer"],  # noqa: B006
    entries: Annotated[Path | None, typer.Option(help="A folder of files to try on both.")] = None,
    model: Annotated[list[str], typer.Option()] = ["trivial", "official"],  # noqa: B006
    device: str = "cpu",
    seconds: float = 5,
    repeats: int = 3,
) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["KIT_HOME"] = str(home := Path(scratch, "home"))
        official = Official(checkout.resolve(), Path(scratch), device)
        if entries:
            for file in sorted(entries.resolve().glob("*.py")):
                print(f"{file.name}: {both(official, file, 3)}")
            return
        if "startup" in part:
            startup()
        if "data" in part:
            data(official, home)
        if "loop" in part:
            loop(official, seconds, repeats, model)
        if "answer" in part:
            answer(official)


if __name__ == "__main__":
    typer.run(main)
