"""The official folder format: `dataset_config.json` and one `SPLIT.jsonl` for each split."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from kit.data.dataset import Dataset, Info
from kit.data.recipe import MAX_ROWS, tiers
from kit.errors import UsageError, explain
from kit.rows import MAX_LENGTH, Rows, Tokens

CONFIG = "dataset_config.json"
MAX_LINE = 2**20
_ROWS_AT_ONCE = 20_000

Size = Annotated[int, Field(ge=1, le=MAX_LENGTH)]
TokenList = Annotated[list[Annotated[int, Field(ge=0)]], Field(min_length=1)]


class _Config(BaseModel):
    vocab_size: Size
    max_seq_len: Size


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
    with _reading(path), path.open(encoding="utf-8-sig") as file:
        config = _Config.model_validate_json(file.read(MAX_LINE))
    splits = {}
    for name in sorted(files, key=lambda name: (name != "test.jsonl", name)):
        with _reading(files[name]):
            splits[name.removesuffix(".jsonl")] = _read_split(files[name], config)
    info = Info(**config.model_dump(), seconds=tiers()["easy"].seconds)
    dataset = Dataset(folder.resolve().name, info, splits, folder.resolve())
    if not dataset.scored:
        raise UsageError(f"{folder} has no split to score, such as test.jsonl")
    return dataset


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise UsageError(f"{path}: {explain(error)}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path}: not UTF-8 text; save it as UTF-8") from None


def _read_split(path: Path, config: _Config) -> Rows:
    lines, parts = _lines(path, config), []
    while chunk := list(islice(lines, _ROWS_AT_ONCE)):
        parts.append(Rows(*map(Tokens.from_lists, zip(*chunk, strict=True))))
    if not parts:
        raise UsageError(f"{path} has no rows")
    return Rows.join(parts)


def _lines(path: Path, config: _Config) -> Iterator[tuple[list[int], list[int]]]:
    with path.open(encoding="utf-8-sig") as file:
        for number, text in enumerate(iter(lambda: file.readline(MAX_LINE + 1), ""), 1):
            try:
                if len(text) > MAX_LINE or number > MAX_ROWS:
                    raise ValueError(f"a file may have {MAX_ROWS:,} lines of 1 MiB at most")
                if text.strip():
                    yield _checked(_Line.model_validate_json(text), config)
            except ValueError as error:
                reason = explain(error) if isinstance(error, ValidationError) else error
                raise UsageError(f"{path}, line {number}: {reason}") from None


def _checked(line: _Line, config: _Config) -> tuple[list[int], list[int]]:
    prompt, answer = line.input_ids, line.labels
    if len(prompt) > config.max_seq_len:
        raise ValueError(f"the prompt is longer than max_seq_len, {config.max_seq_len}")
    if len(answer) >= len(prompt):
        raise ValueError("the prompt must be longer than its answer")
    if (token := max(prompt + answer)) >= config.vocab_size:
        raise ValueError(f"token {token} is outside vocab_size, {config.vocab_size}")
    return prompt, answer
