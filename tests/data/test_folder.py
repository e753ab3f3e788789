"""Datasets in the official folder format."""

import json
import re

import pytest
from helpers import SANDBOXED, TRIVIAL, kit, run
from reference import decoded

from kit.data import catalog
from kit.data.audit import audit
from kit.errors import UsageError


@pytest.fixture
def folder(tmp_path):
    dataset = catalog.load("e1")
    (tmp_path / "dataset_config.json").write_text('{"vocab_size": 17, "max_seq_len": 13, "a": 1}')
    for name, rows in dataset.splits.items():
        pairs = zip(rows.prompts.to_lists(), rows.answers.to_lists(), strict=True)
        lines = [json.dumps({"input_ids": p, "labels": a, "x": 0}) + "\n" for p, a in pairs]
        (tmp_path / f"{name}.jsonl").write_text("".join(lines))
    return tmp_path


def test_a_folder_grades_like_the_rows_in_it(folder):
    ignored = {"dataset", "train_seconds", "eval_seconds"}
    theirs, ours = (run(TRIVIAL, SANDBOXED, dataset, steps=3) for dataset in (folder, "e1"))
    assert theirs.status == "scored"
    assert theirs.model_dump(exclude=ignored) == ours.model_dump(exclude=ignored)


def test_any_other_name_but_eval_is_scored(folder):
    for name in ("eval", "._test"):
        (folder / f"{name}.jsonl").write_text((folder / "ood.jsonl").read_text())
    (folder / "depth_t_4.jsonl").rename(folder / "extra.jsonl")
    assert list(catalog.load(str(folder)).scored) == ["test", "extra", "ood"]


@pytest.mark.parametrize(
    ("original", "copy"),
    [
        ("train", "train - Copy"),
        ("train", "test"),
        ("ood", "Copy of ood"),
        ("depth_t_4", "depth_t_4 (1)"),
    ],
)
def test_a_scored_copy_of_another_file_is_refused(original, copy, folder):
    (folder / f"{copy}.jsonl").write_text((folder / f"{original}.jsonl").read_text())
    message = f"{copy}.jsonl would be scored, but it repeats the rows of {original}.jsonl"
    with pytest.raises(UsageError, match=re.escape(message)):
        catalog.load(str(folder))


def test_a_split_is_refused_once_most_of_it_is_training_rows(folder):
    train, ood = ((folder / f"{n}.jsonl").read_text().splitlines(True) for n in ("train", "ood"))
    (folder / "ood.jsonl").write_text("".join(ood + train[::-1][:100]))
    assert audit(catalog.load(str(folder))).splits["ood"].trained_prompts == 0.5
    (folder / "ood.jsonl").write_text("".join(ood + train[::-1][:101]))
    with pytest.raises(UsageError, match=r"ood\.jsonl would be scored.*train\.jsonl"):
        catalog.load(str(folder))


def test_a_folder_saved_on_windows_is_the_same(folder):
    for path in list(folder.iterdir()):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n \r\n"))
        path.rename(path.with_name(path.name.upper()))
    assert catalog.load(str(folder)).digest == catalog.load("e1").digest


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("{", "Invalid JSON"),
        ('{"input_ids": [2, 8]}', "labels: Field required"),
        ('{"input_ids": [2, 17], "labels": [8]}', "token 17"),
        ('{"input_ids": [2, 8], "labels": [-100]}', "labels.0"),
        ('{"input_ids": [2, 8], "labels": [8, 8]}', "longer than its answer"),
        (json.dumps({"input_ids": [8] * 14, "labels": [8]}), "max_seq_len"),
        pytest.param("[" * 100_000, "", id="nested"),
        pytest.param(" " * 2**20 + "1", "1 MiB", id="long"),
    ],
)
def test_a_bad_row_is_refused_by_file_and_line(line, reason, folder):
    with (folder / "ood.jsonl").open("a") as file:
        file.write(line)
    with pytest.raises(UsageError, match=rf"ood\.jsonl, line 101: .*{reason}"):
        catalog.load(str(folder))


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("TEST.jsonl", b"", "differ only in case"),
        ("test.jsonl", b"\n", "no rows"),
        ("test.jsonl", "{}".encode("utf-16"), "UTF-8"),
        ("dataset_config.json", b"{}", "vocab_size"),
    ],
)
def test_a_bad_file_is_refused(name, content, reason, folder):
    (folder / name).write_bytes(content)
    with pytest.raises(UsageError, match=reason):
        catalog.load(str(folder))


@pytest.mark.parametrize("name", ["easy", "hard-practice", "queens", "unique-set"])
def test_an_export_reads_back_the_same(name, tmp_path):
    assert kit("data", "export", name, tmp_path).returncode == 0
    ours, exported = catalog.load(name), catalog.load(str(tmp_path))
    assert (exported.digest, exported.info) == (ours.digest, ours.info)


def test_an_export_carries_the_numbers_and_overwrites_nothing(tmp_path):
    kit("data", "export", "easy", tmp_path / "new")
    lines = map(json.loads, (tmp_path / "new" / "deeper.jsonl").read_text().splitlines())
    fields = ["modulus", "x", "time_steps", "result"]
    assert [tuple(map(line.get, fields)) for line in lines] == decoded("easy")["deeper"]
    assert kit("data", "export", "e1", tmp_path / "new").returncode == 2
    assert catalog.load(str(tmp_path / "new")).digest == catalog.load("easy").digest
