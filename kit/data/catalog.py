"""Finds a dataset from what a user typed: a name, a recipe file or a folder."""

import re
from pathlib import Path

from kit import paths
from kit.data.cache import load_or_build
from kit.data.dataset import Dataset
from kit.data.folder import read_folder
from kit.data.recipe import read_recipe
from kit.errors import UsageError


def bundled() -> dict[str, Path]:
    def natural(path: Path) -> tuple[str, int]:  # ours first, and e2 before e10
        numbered = re.fullmatch("([a-z])([0-9]+)", path.stem)
        return (numbered[1], int(numbered[2])) if numbered else ("", 0)

    recipes = sorted(sorted(paths.RECIPES.glob("[!_]*.toml")), key=natural)
    return {path.stem: path for path in recipes}


def load(given: str) -> Dataset:
    """A bundled name wins over a file of that name, which `./NAME` reaches."""
    path = bundled().get(given.lower()) or Path(given).expanduser()
    if path.is_dir():
        return read_folder(path)
    if not path.is_file():
        names = ", ".join(bundled())
        raise UsageError(f"no dataset, recipe or folder is called {given}. The datasets: {names}")
    return load_or_build(path.stem, read_recipe(path))
