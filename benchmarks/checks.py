"""Times `kit check` as a user runs it: on a baseline, and on the largest files allowed.

python -m benchmarks.checks
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from time import perf_counter

from kit import paths
from kit.checks.source import MAX_SOURCE_BYTES

RUNS = 5


def seconds(*arguments: str, verb: str = "check") -> float:
    command, times = [str(Path(sys.executable).with_name("kit")), verb, *arguments], []
    for _ in range(RUNS):
        began = perf_counter()
        subprocess.run(command, capture_output=True)
        times.append(perf_counter() - began)
    return median(times)


def main() -> None:
    usual = paths.baselines()["digit_step"].read_text()
    fillers = {
        "ordinary code": usual,
        "short statements": "a=b*c%d\n",
        "a table": "t=[" + "1," * 1000 + "]\n",
        "calls": "f(g(x),y.z)\n",
        "functions": "def f(x):return f(x)\nf(1)\n",
        "text": f"f('{'ab 1' * 1000}')\n",
    }
    print(f"--static, digit_step: {seconds('digit_step', '--static'):.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        for name, filler in fillers.items():
            path = Path(folder, "model.py")
            path.write_text(filler * (MAX_SOURCE_BYTES // len(filler.encode())))
            print(f"--static, 256 KiB of {name}: {seconds(str(path), '--static'):.2f} s")
    for dataset in ("easy", "m5", "hard"):
        print(f"digit_step on {dataset}: {seconds('digit_step', '--dataset', dataset):.1f} s")
    for options in ([], ["--no-checks"]):
        taken = seconds("digit_step", "--steps", "1", *options, verb="grade")
        print(f"kit grade digit_step --steps 1 {' '.join(options)}: {taken:.1f} s")


if __name__ == "__main__":
    main()
