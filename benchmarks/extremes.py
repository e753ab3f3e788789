"""Beyond ten times: the worst source files that are allowed, and datasets of millions of rows."""

import shutil
import subprocess
import sys
import timeit
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median

from benchmarks.official import Official
from benchmarks.timing import KIT, Rows, shown, timed
from kit import paths
from kit.checks.source import MAX_SOURCE_BYTES
from kit.data import catalog

PRACTICE = [f"{tier}{number}" for tier in "em" for number in range(1, 11)]
RECIPES = {
    "squaring, 32 bits": """pad = true
moduli.seen = {{ bits = 32, count = 100 }}
splits.train = {{ depths = [1, 2], rows = {half} }}
splits.test = {{ x = "fresh", depths = 8, rows = 1000 }}""",
    "binary addition": """task = "addition"
splits.train = {{ sizes = [10, 20], rows = {half} }}
splits.test = {{ sizes = 30, rows = 1000 }}""",
}
# A child's peak memory starts from its parent's, so the parent must be small.
PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)"""


def sources(scratch: Path) -> Rows:
    def check(*words: object) -> str:
        """Whatever its verdict."""
        run = partial(subprocess.run, [*KIT, "check", *map(str, words)], capture_output=True)
        return shown(median(timeit.repeat(run, number=1, repeat=3)))

    yield ["`kit check`", "Takes"]
    for name, filler in {
        "ordinary code": paths.baselines()["digit_step"].read_text(),
        "short statements": "a=b*c%d\n",
        "a table": "t=[" + "1," * 1000 + "]\n",
        "calls": "f(g(x),y.z)\n",
        "functions": "def f(x):return f(x)\nf(1)\n",
        "text": f"f('{'ab 1' * 1000}')\n",
    }.items():
        (path := scratch / "long.py").write_text(filler * (MAX_SOURCE_BYTES // len(filler)))
        yield [f"`--static`, 256 KiB of {name}", check(path, "--static")]
    for name in ("easy", "m5", "hard"):
        yield [f"`digit_step` on `{name}`", check("digit_step", "--dataset", name)]


def _megabytes(*folders: Path) -> str:
    size = sum(path.stat().st_size for f in folders for path in f.rglob("*") if path.is_file())
    return f"{size / 1e6:,.{int(size < 1e7)}f} MB"


def datasets(scratch: Path, official: Official | None) -> Rows:
    def build(*names: str) -> list[str]:
        shutil.rmtree(cache := paths.home() / "datasets", ignore_errors=True)
        seconds, peak = timed(sys.executable, "-c", PEAK, *KIT, "data", "build", *names)
        loads = timeit.repeat(lambda: list(map(catalog.load, names)), number=1, repeat=3)
        return [
            shown(seconds),
            f"{int(peak) / 1e9:.2f} GB",
            _megabytes(cache),
            shown(median(loads)),
        ]

    yield ["Dataset", "Build", "Peak memory", "On disk", "Load"]
    for name in ("easy", "medium", "hard"):
        yield [f"`{name}`", *build(name)]
    yield ["the 20 practice sets", *build(*PRACTICE)]
    if official:
        made = {catalog.bundled()[name]: scratch / "practice" / name for name in PRACTICE}
        calls = (official.call("data.squaring_mod", *official.generating(*m)) for m in made.items())
        taken = shown(sum(seconds for seconds, _ in calls))
        yield ["the same, by the official generator", taken, "", _megabytes(*made.values()), ""]
    for (kind, recipe), rows in product(RECIPES.items(), (10**6, 10**7)):
        (path := scratch / "large.toml").write_text(recipe.format(half=rows // 2))
        yield [f"{kind}, {rows:,} rows", *build(str(path))]
