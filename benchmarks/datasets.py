"""How long datasets take to build and to load. docs/speed.md has the figures.

python -m benchmarks.datasets
"""

import os
import subprocess
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.kits import KIT
from kit.data import catalog

RECURRENCE = """
pad = true
moduli.seen = {{ bits = 32, count = 100 }}
splits.train = {{ depths = [1, 2], rows = {half} }}
splits.test = {{ x = "fresh", depths = 8, rows = 1000 }}
"""
TASK = """
task = "addition"
splits.train = {{ sizes = [10, 20], rows = {half} }}
splits.test = {{ sizes = 30, rows = 1000 }}
"""


def build(name: str | Path) -> str:
    began = time.perf_counter()
    quiet = subprocess.DEVNULL
    process = subprocess.Popen([*KIT, "data", "build", name], stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return f"{time.perf_counter() - began:.1f} s, {usage.ru_maxrss * 1024 / 1e9:.2f} GB"


def main() -> None:
    with tempfile.TemporaryDirectory() as home:
        os.environ["KIT_HOME"] = home
        for name in ("easy", "medium", "hard", "m4"):
            built = build(name)
            loads = timeit.repeat(partial(catalog.load, name), number=1, repeat=11)
            print(f"{name}: builds in {built}; loads in {1000 * median(loads):.0f} ms")
        for kind, recipe in (("squaring", RECURRENCE), ("addition", TASK)):
            for rows in (10**5, 10**6, 10**7):
                (path := Path(home, "recipe.toml")).write_text(recipe.format(half=rows // 2))
                print(f"{kind}, {rows:,} rows: {build(path)}")


if __name__ == "__main__":
    main()
