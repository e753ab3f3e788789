"""Caches built datasets under KIT_HOME, in one safetensors file each.

A file is named after a hash of its recipe and key, and appears by an atomic rename. It
carries a digest of everything in it; one that does not match is built again.
"""

import hashlib
import inspect
import json
from collections.abc import Callable
from pathlib import Path

import safetensors
import safetensors.numpy
from filelock import FileLock

from kit import paths
from kit.data.dataset import Dataset, Info
from kit.data.generate import generate
from kit.data.recipe import Recipe, RecurrenceRecipe, TaskRecipe
from kit.data.tasks import TASKS
from kit.rows import Rows

FORMAT = 1


def location(recipe: Recipe, key: str) -> Path:
    content = [FORMAT, key, recipe.model_dump(exclude={"description", "key"})]
    if isinstance(recipe, TaskRecipe):  # editing a task's code must invalidate its cached rows
        content.append(Path(inspect.getfile(type(TASKS[recipe.task]))).read_text("utf-8"))
    digest = hashlib.sha256(json.dumps(content).encode()).hexdigest()
    return paths.home() / "datasets" / f"{digest[:32]}.safetensors"


def load_or_build(
    name: str, recipe: RecurrenceRecipe | TaskRecipe, key: str, on_progress: Callable[[float], None]
) -> Dataset:
    path = location(recipe, key)
    if dataset := _read(name, path):
        return dataset
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if dataset := _read(name, path):  # another run built it while this one waited
            return dataset
        on_progress(0)
        dataset = generate(name, recipe, key, on_progress)
        partial = path.with_suffix(".partial")
        try:
            safetensors.numpy.save_file(dataset.arrays(), partial, _metadata(dataset, path))
        except safetensors.SafetensorError as error:
            partial.unlink(missing_ok=True)
            raise OSError(f"cannot write to {path.parent}: {error}") from None
        partial.replace(path)
    return dataset


def _metadata(dataset: Dataset, path: Path) -> dict[str, str]:
    metadata = {"info": dataset.info.model_dump_json(), "splits": " ".join(dataset.splits)}
    contents = json.dumps([metadata, dataset.digest, path.name])
    return metadata | {"seal": hashlib.sha256(contents.encode()).hexdigest()}


def _read(name: str, path: Path) -> Dataset | None:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        splits = {split: Rows.from_arrays(arrays, split) for split in metadata["splits"].split()}
        dataset = Dataset(name, Info.model_validate_json(metadata["info"]), splits)
    except (OSError, safetensors.SafetensorError, KeyError, TypeError, ValueError):
        return None
    return dataset if metadata == _metadata(dataset, path) else None
