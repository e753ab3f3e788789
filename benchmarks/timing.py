"""Times cases in scenes, a scene being one kit at one size, and words the figures."""

import compileall
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from statistics import median
from string import Template
from time import perf_counter

from benchmarks.cases import Case
from kit import paths

Rows = Iterator[list[str]]  # the first is the head
SIZES = 1, 10
KIT = sys.executable, "-m", "kit"


def isolate(scratch: Path) -> None:
    """Keeps a benchmark away from the user's own data, and has the kit start as if installed."""
    os.environ["KIT_HOME"] = str(scratch / "home")
    os.environ.pop("KIT_DATABASE_URL", None)  # it may be a real contest's
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed kit has its bytecode
    compileall.compile_dir(paths.PACKAGE, quiet=1)  # which a sandbox cannot write


def timed(
    *command: object, cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> tuple[float, str]:
    """The seconds that it took, and its output. It must succeed."""
    words, began = list(map(str, command)), perf_counter()
    done = subprocess.run(words, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True)
    seconds = perf_counter() - began
    if done.returncode:
        said = (done.stderr or done.stdout).decode()[-2000:]
        raise RuntimeError(f"{shlex.join(words)} failed:\n{said}")
    return seconds, done.stdout.decode()


class Scene:
    """A folder to run commands in, which is also KIT_HOME. Its methods give a case's `$WORD`s."""

    def __init__(self, folder: Path, size: int) -> None:
        self.folder, self.size_factor, self.numbers = folder, size, count()
        self.python, self.env = sys.executable, os.environ | {"KIT_HOME": str(folder)}
        folder.mkdir()
        self.source = paths.baselines()["digit_step"].read_bytes() * 2 * size
        (folder / self.file()).write_bytes(self.source)

    def words(self, case: Case) -> str:
        return f"{case.ours} {case.more}"

    def take(self, case: Case) -> float:
        if case.before:
            getattr(self, case.before)()
        words = Template(self.words(case))
        filled = {name: getattr(self, name.lower())() for name in words.get_identifiers()}
        return self.perform(words.substitute(filled))

    def perform(self, words: str) -> float:
        return timed(self.python, "-m", *shlex.split(words), cwd=self.folder, env=self.env)[0]

    def file(self) -> str:
        return "submission.py"

    def new(self) -> str:
        return f"new-{next(self.numbers)}"


def enough(samples: list[float]) -> bool:
    """Nine; or three, if they took a second; or however few took six."""
    return len(samples) >= 9 or sum(samples) > (1 if len(samples) >= 3 else 6)


def shown(seconds: float) -> str:
    rounded = float(f"{seconds:.2g}")
    return f"{rounded:g} s" if rounded >= 0.1 else f"{1000 * rounded:g} ms"


def _medians(case: Case, scenes: Sequence[Scene]) -> dict[Scene, float]:
    """The scenes take turns, so that a noisy spell costs each alike."""
    os.sync()  # or what came before would be written out meanwhile
    samples = {scene: [scene.take(case)] for scene in scenes}
    while not case.once and (wanting := [s for s in scenes if not enough(samples[s])]):
        for scene in wanting:
            samples[scene].append(scene.take(case))
    return {scene: median(taken) for scene, taken in samples.items()}


def compare(cases: list[Case], ours: Sequence[Scene], official: Sequence[Scene]) -> Rows:
    """Each has a scene for each size. Ours may have two more, on PostgreSQL."""
    head = ["What", "Usual", "Ten times", "On PostgreSQL, usual", "Ten times"][: 1 + len(ours)]
    beside = ["Official", "Usual", "Ten times", "Our speed-up"] if official else []
    yield head + beside
    for case in cases:
        found = _medians(case, [*ours, *(official if case.official else ())])
        what = f"`{case.ours.replace('$', '')}`" + (f", {case.note}" if case.note else "")
        cells = [""] * len(beside)
        if official and case.official:
            counterpart = re.split(r" (?:--tier|file=|\$SERVER|\$RECIPE|\$ONE_STEP)", case.official)
            ratios = (found[b] / found[a] for a, b in zip(ours, official, strict=False))
            cells = [
                "the same" if counterpart[0] == case.ours else f"`{counterpart[0]}`",
                *(shown(found[scene]) for scene in official),
                " and ".join(f"{float(f'{ratio:.2g}'):,g}" for ratio in ratios),
            ]
        yield [what, *(shown(found[s]) for s in ours), *(c.replace("$", "") for c in cells)]
