"""The official folder format: `dataset_config.json` and one `SPLIT.jsonl` for each split."""

import contextlib
import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field

from kit.data.dataset import Dataset, Info
from kit.data.recipe import MAX_ROWS
from kit.errors import UsageError, explain, reading
from kit.rows import CHUNK_ROWS, Rows, Tokens

CONFIG = "dataset_config.json"
MAX_LINE = 2**20
SAMPLE_ROWS = 1000  # of each split, to tell whether it repeats another

TokenList = Annotated[list[Annotated[int, Field(ge=0)]], Field(min_length=1)]


class _Config(BaseModel):
    vocab_size: int
    max_seq_len: int
    kit: dict[str, Any] = {}  # the rest of `Info`, in a folder that this kit exported


class _Line(BaseModel):
    input_ids: TokenList
    labels: TokenList


def read_folder(folder: Path) -> Dataset:
    files: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        name = path.name.lower()
        wanted = name == CONFIG or (name.endswith(".jsonl") and name != "eval.jsonl")
        if wanted and not name.startswith(".") and files.setdefault(name, path) != path:
            raise UsageError(f"{folder}: {files[name].name} and {path.name} differ only in case")
    for name in (CONFIG, "train.jsonl"):
        if name not in files:
            raise UsageError(f"{folder} is not a dataset folder: it has no {name}")
    path = files.pop(CONFIG)
    with reading(path), path.open(encoding="utf-8-sig") as file:
        config = _Config.model_validate_json(file.read(MAX_LINE))
        info = Info.model_validate(config.kit | config.model_dump(exclude={"kit"}))
    splits = {}
    for name in sorted(files, key=lambda name: (name != "test.jsonl", name)):
        with reading(files[name]):
            splits[name.removesuffix(".jsonl")] = _read_split(files[name], info)
    dataset = Dataset(folder.resolve().name, info, splits, folder.resolve())
    if not dataset.scored:
        raise UsageError(f"{folder} has no split to score, such as test.jsonl")
    _refuse_copies(dataset, {name.removesuffix(".jsonl"): path for name, path in files.items()})
    return dataset


def _refuse_copies(dataset: Dataset, paths: dict[str, Path]) -> None:
    """Raises UsageError if a scored split repeats another split or the training rows.

    Any stray `.jsonl` file in the folder is scored, so a copy would silently change the score.
    """
    samples = {n: rows.spread(SAMPLE_ROWS).prompts.to_bytes() for n, rows in dataset.splits.items()}
    trained = dataset.trained_on({prompt for name in dataset.scored for prompt in samples[name]})
    originals: dict[tuple[bytes, ...], str] = {}
    for name in sorted(samples, key=lambda name: (name in dataset.scored, len(name))):
        original = originals.setdefault(tuple(samples[name]), name)
        if 2 * sum(prompt in trained for prompt in samples[name]) > len(samples[name]):
            original = "train"
        if name in dataset.scored and original != name:
            raise UsageError(
                f"{paths[name]} would be scored, but it repeats the rows of "
                f"{paths[original].name}. Move it out of the folder, or give it rows of its own"
            )


def _read_split(path: Path, info: Info) -> Rows:
    lines, parts = _lines(path, info), []
    while chunk := list(islice(lines, CHUNK_ROWS)):
        parts.append(Rows(*map(Tokens.from_lists, zip(*chunk, strict=True))))
    if not parts:
        raise ValueError("it has no rows")
    return Rows.join(parts)


def _lines(path: Path, info: Info) -> Iterator[tuple[list[int], list[int]]]:
    with path.open(encoding="utf-8-sig") as file:
        for number, text in enumerate(iter(lambda: file.readline(MAX_LINE + 1), ""), 1):
            try:
                if len(text) > MAX_LINE or number > MAX_ROWS:
                    raise ValueError(f"a file may have {MAX_ROWS:,} lines of 1 MiB at most")
                if text.strip():
                    yield _checked(_Line.model_validate_json(text), info)
            except ValueError as error:
                raise UsageError(f"{path}, line {number}: {explain(error)}") from None


def _checked(line: _Line, info: Info) -> tuple[list[int], list[int]]:
    prompt, answer = line.input_ids, line.labels
    if len(prompt) > info.max_seq_len:
        raise ValueError(f"the prompt is longer than max_seq_len, {info.max_seq_len}")
    if len(answer) >= len(prompt):
        raise ValueError("the prompt must be longer than its answer")
    if (token := max(prompt + answer)) >= info.vocab_size:
        raise ValueError(f"token {token} is outside vocab_size, {info.vocab_size}")
    return prompt, answer


def write_folder(dataset: Dataset, folder: Path) -> None:
    """Exports a dataset in the official folder format.

    The config is written last, so that an interrupted export is never read as a smaller dataset.
    """
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} already exists; give a new or empty folder")
    folder.mkdir(parents=True, exist_ok=True)
    if dataset.tier.secret:
        folder.chmod(0o700)
    for name, rows in dataset.splits.items():
        with (folder / f"{name}.jsonl").open("w", encoding="utf-8", newline="\n") as file:
            for chunk in rows.chunks():
                file.writelines(_written(chunk, dataset.info))
    info = dataset.info.model_dump()
    config = {name: info.pop(name) for name in ("vocab_size", "max_seq_len")} | {"kit": info}
    (folder / CONFIG).write_text(json.dumps(config, indent=2) + "\n", "utf-8")


def _written(rows: Rows, info: Info) -> Iterator[str]:
    notes = [""] * len(rows)
    if not info.task:
        with contextlib.suppress(ValueError):  # a folder's rows can be of any kind
            form = ', "modulus": {}, "x": {}, "time_steps": {}, "result": {}'
            notes = [form.format(*row) for row in info.disguise.decode(rows)]
    columns = rows.prompts.to_lists(), rows.answers.to_lists(), notes
    return map('{{"input_ids": {}, "labels": {}{}}}\n'.format, *columns)
