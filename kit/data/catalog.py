"""Finds a dataset from what a user typed: a name, a recipe file or a folder."""

import logging
import re
import tomllib
from collections.abc import Callable
from io import BytesIO, TextIOWrapper
from pathlib import Path
from typing import Any, BinaryIO

from kit import paths
from kit.data import keys
from kit.data.cache import load_or_build
from kit.data.dataset import Dataset
from kit.data.folder import read_folder
from kit.data.recipe import Recipe, RecurrenceRecipe, TaskRecipe
from kit.data.tiers import tiers
from kit.errors import UsageError, reading

MAX_RECIPE_BYTES = 64 * 1024
MAX_KEY_PARTS = 32
DEFAULT_KEY = "public"
# A recipe file must give the same rows in every release. So in `extends`, a name keeps the meaning
# that it first had, even after it has come to name other rows as a dataset.
_PARENTS = {
    "hard": "hard-v1",
    "hard-practice": "hard-practice-v1",
    "hard-v2": "hard",
    "hard-practice-v2": "hard-practice",
}

# tomllib takes memory in the square of a dotted key's length, so a long key is found beforehand.
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_LONG_KEY = re.compile(rf"(?:\.{_KEY_PART}){{{MAX_KEY_PARTS}}}")


def bundled() -> dict[str, Path]:
    """Returns the bundled recipes by name, in display order.

    The tiers come first, then the other tasks, and then the official sets, with e2 before e10.
    """

    def place(path: Path) -> tuple[str, int, str]:
        if numbered := re.fullmatch("([a-z])([0-9]+)", path.stem):
            return numbered[1], int(numbered[2]), ""
        return "", [*tiers(), tier := path.stem.split("-")[0]].index(tier), path.stem

    return {path.stem: path for path in sorted(paths.RECIPES.glob("[!_]*.toml"), key=place)}


def read_recipe(path: Path) -> RecurrenceRecipe | TaskRecipe:
    with path.open("rb") as file:
        return parse_recipe(file, path)


def parse_recipe(file: BinaryIO, name: object) -> RecurrenceRecipe | TaskRecipe:
    with reading(name):
        return from_table(_read_table(file))


def from_table(table: dict[str, Any]) -> RecurrenceRecipe | TaskRecipe:
    return (TaskRecipe if "task" in table else RecurrenceRecipe).model_validate(table)


def public_key(recipe: Recipe) -> str:
    return DEFAULT_KEY if recipe.key is None else recipe.key


def _read_table(file: BinaryIO) -> dict[str, Any]:
    if len(content := file.read(MAX_RECIPE_BYTES + 1)) > MAX_RECIPE_BYTES:
        raise ValueError(f"a recipe may be {MAX_RECIPE_BYTES // 1024} KiB at most")
    text = TextIOWrapper(BytesIO(content), "utf-8-sig").read()
    if long_key := _LONG_KEY.search(text):
        line = text.count("\n", 0, long_key.start()) + 1
        raise ValueError(f"line {line}: a dotted key may have {MAX_KEY_PARTS} parts at most")
    table = tomllib.loads(text)
    if (parent := table.pop("extends", None)) is None:
        return table
    if (parent := str(parent).lower()) in ("hard", "hard-practice"):
        notice = 'extends = "%s" gives the rows of kit 0.1.0. For the new ones, extend "%s-v2"'
        logging.getLogger(__name__).warning(notice, parent, parent)
    if not (parent_path := bundled().get(_PARENTS.get(parent, parent))):
        raise ValueError("extends must name one of `kit data list`")
    with parent_path.open("rb") as parent_file:
        base = _read_table(parent_file)
    for name, value in table.items():  # a group, split or ladder is replaced whole
        both = isinstance(value, dict) and isinstance(base.get(name), dict)
        base[name] = base[name] | value if both else value
    return base


def load(
    given: str,
    *,
    key: str | None = None,
    key_file: Path | None = None,
    on_progress: Callable[[float], None] = lambda _: None,
) -> Dataset:
    """Loads or builds the dataset that a bundled name, a recipe file or a folder gives.

    A bundled name takes priority over a file of the same name; use `./NAME` for the file.
    """
    path = bundled().get(given.lower()) or Path(given).expanduser()
    if path.is_dir():
        if key is not None or key_file:
            raise UsageError("a folder's rows are fixed, so it takes no key")
        return read_folder(path)
    if not path.is_file():
        raise UsageError(f"no dataset, recipe or folder is called {given}; see `kit data list`")
    recipe = read_recipe(path)
    if tiers()[recipe.tier].secret:
        if key is not None:
            raise UsageError(
                f"{path.stem} takes its secret key from --key-file. "
                "To choose a key with --key, use hard-practice"
            )
        key = keys.read_key(key_file or keys.own_key())
    elif key_file:
        raise UsageError(
            f"{path.stem} is public, so it would reveal a secret key's data; use --key"
        )
    elif key is None:
        key = public_key(recipe)
    return load_or_build(path.stem, recipe, key, on_progress)
