"""The scenes for a participant's own commands: a file, a dataset and a ledger, at either size."""

import os
import shlex
import shutil
from pathlib import Path
from unittest.mock import patch

from benchmarks.cases import Case
from benchmarks.official import TRIVIAL, Official
from benchmarks.timing import SIZES, Rows, Scene, compare
from kit.lab import ledger

RUNS = 1000
RECIPE = """tier = "easy"
moduli = {{ seen = {{ bits = [16, 17] }}, unseen = {{ bits = [18, 19] }} }}
splits.train = {{ depths = [1, 2, 3], rows = {} }}
splits.test = {{ depths = [1, 2, 3], rows = {} }}
splits.ood = {{ depths = [6], rows = {} }}
ladders.seen_n = {{ rows = {} }}
ladders.unseen_n = {{ moduli = "unseen", rows = {} }}
"""
ROWS = 800, 200, 300, 256, 256  # as in e5, whose moduli are too small for ten times as many


class Desk(Scene):
    def __init__(self, folder: Path, size: int) -> None:
        super().__init__(folder, size)
        self.toml = folder / f"rows-{size}.toml"
        self.toml.write_text(RECIPE.format(*(rows * size for rows in ROWS)))

    def uncache(self) -> None:
        shutil.rmtree(self.folder / "datasets", ignore_errors=True)


class Ours(Desk):
    def __init__(self, folder: Path, size: int) -> None:
        """Its ledger has two real runs, and copies of the first."""
        super().__init__(folder, size)
        for rate in (1e-2, 3e-3):
            options = f"--steps 20 --set LEARNING_RATE={rate} --threads 1 --no-checks --keep"
            self.perform(f"kit grade digit_step --dataset {self.dataset()} {options}")
        with patch.dict(os.environ, self.env):
            columns = ", ".join(ledger.columns()[1:])
            with ledger.connection(writing=True) as db:
                for _ in range(RUNS * size - 2):
                    db.execute(f"INSERT INTO runs ({columns}) SELECT {columns} FROM runs LIMIT 1")
                db.execute(
                    "INSERT INTO details SELECT id, setting, result, course, arrays "
                    "FROM runs, details WHERE id > 2 AND run = 1"
                )

    def dataset(self) -> str:
        return self.toml.name

    def trivial(self) -> str:
        return shlex.quote(str(TRIVIAL))

    def size(self) -> int:
        return self.size_factor


class Theirs(Desk):
    def __init__(self, folder: Path, size: int, official: Official) -> None:
        super().__init__(folder, size)
        self.official, self.python, self.env = official, official.python, official.env

    def words(self, case: Case) -> str:
        return case.official

    def recipe(self) -> str:
        return shlex.join(self.official.generating(self.toml, self.folder / "datasets"))

    def one_step(self) -> str:
        return shlex.join(self.official.running(TRIVIAL, self.toml, max_steps=1))


def table(cases: list[Case], scratch: Path, official: Official | None) -> Rows:
    ours = [Ours(scratch / f"desk-{size}", size) for size in SIZES]
    theirs = [Theirs(scratch / f"their-desk-{s}", s, official) for s in SIZES] if official else []
    return compare(cases, ours, theirs)
