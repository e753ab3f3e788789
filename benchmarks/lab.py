"""Times the workbench as a user runs it: a sweep, `kit runs` with 10,000 runs, and reports.

python -m benchmarks.lab
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from time import perf_counter

from kit import lab
from kit.lab import ledger

RUNS, REPEATS, TRIALS = 10_000, 3, 6
SMALL = ("--steps", "20", "--set", "WIDTH=32", "--threads", "1")


def kit(*arguments: str) -> float:
    began = perf_counter()
    command = [str(Path(sys.executable).with_name("kit")), *arguments]
    subprocess.run(command, capture_output=True, check=True)
    return perf_counter() - began


def show(*arguments: str) -> None:
    print(f"kit {' '.join(arguments)}: {median(kit(*arguments) for _ in range(REPEATS)):.2f} s")


def sweep() -> None:
    taken = kit("sweep", "digit_step", *SMALL, "--set", "LEARNING_RATE=1e-3,3e-3", "--seeds", "3")
    times = [run.times for run in lab.runs()]
    assert len(times) == TRIALS
    useful = sum(t["building"] + t["training"] + t["evaluation"] for t in times)
    each = median(t["checks"] + t["sandboxes"] for t in times)
    print(f"a sweep's trial, beyond training and evaluation: {each:.1f} s")
    print(f"  with a share of the start and of both checks: {(taken - useful) / TRIALS:.1f} s")


def fill() -> None:
    """With copies of a real run's rows."""
    columns, missing = ", ".join(ledger.columns()[1:]), RUNS - len(lab.runs())
    with ledger.connection(writing=True) as db:
        for _ in range(missing):
            copy = db.execute(
                f"INSERT INTO runs ({columns}) SELECT {columns} FROM runs WHERE id = 1"
            )
            db.execute(
                "INSERT INTO details SELECT ?, setting, result, course, arrays FROM details "
                "WHERE run = 1",
                (copy.lastrowid,),
            )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["KIT_HOME"] = folder
        kit("data", "build", "easy", "hard-practice")
        sweep()
        kit("grade", "digit_step", *SMALL, "--dataset", "hard-practice", "--no-checks")
        show("report", "1")
        show("report", "1-6", "--png", "charts")
        show("report", "7", "--png", "charts")
        fill()
        size = (ledger.folder() / "ledger.sqlite").stat().st_size
        print(f"{RUNS:,} runs take {size / 1e6:.0f} MB")
        for options in ([], ["--best", "--dataset", "easy"], ["--json"], ["--csv"]):
            show("runs", *options)
    print(f"load average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
