"""Hard's key, its disguise, and what a run on it gives away."""

import json
import re

import pytest
import sympy
from helpers import ROOT, SANDBOXED, TRIVIAL, entry, kit, run
from reference import TEST_KEY, decode, load_text

from kit.data import catalog
from kit.data.answers import best_constant, constant_accuracy
from kit.data.tiers import tiers
from kit.errors import UsageError
from kit.judge.disclosure import disclose
from kit.judge.launch import Host

SMALL = """
tier = "hard"
pad = true
disguise = true
moduli.seen = { factors = [[1000003, 2000003]] }
splits.train = { depths = [1, [2, 4]], rows = 300 }
splits.test = { depths = [[5, 64]], rows = 300 }
"""


@pytest.fixture
def key_file(tmp_path):
    (tmp_path / "key").write_text(TEST_KEY)
    return tmp_path / "key"


def test_every_dataset_has_its_pinned_rows(key_file):
    """A digest that changes breaks stored seasons and results. Add a recipe instead."""
    pinned = json.loads((ROOT / "tests/digests.json").read_text())
    keys = dict.fromkeys(["hard", "hard-v1", "hard-quadratic"], key_file)
    assert {n: catalog.load(n, key_file=keys.get(n)).digest for n in catalog.bundled()} == pinned


def test_the_key_decides_moduli_depths_and_disguise():
    draws = [catalog.load("hard-practice", key=key) for key in (None, "a", "b")]
    tests = [decode(d.splits["trained_x"], d.info.disguise) for d in draws]
    assert len({frozenset(row[0] for row in rows) for rows in tests}) == 3
    assert len({frozenset(row[2] for row in rows) for rows in tests}) == 3
    numerals = [style for d in draws for style in (d.info.disguise.n, d.info.disguise.x)]
    assert len({style.symbols for style in numerals}) == 6
    assert {style.reverse for style in numerals} == {False, True}


@pytest.mark.parametrize("key", [None, "a", "b"])
def test_a_solver_for_the_plain_prompt_is_at_chance(key):
    scored = catalog.load("hard-practice", key=key).scored.values()
    rows = [row for split in scored for row in decode(split)]
    solved = sum(n > 0 and pow(x, 2**depth, n) == answer for n, x, depth, answer in rows)
    chance = sum(constant_accuracy(s, best_constant(scored)) * len(s) for s in scored)
    assert solved <= chance < 0.003 * len(rows)


def test_a_homes_own_key_is_private_stable_and_its_own(tmp_path, monkeypatch):
    digests = []
    for home in ("one", "one", "two"):
        monkeypatch.setenv("KIT_HOME", str(tmp_path / home))
        digests.append(load_text(tmp_path, SMALL).digest)
        assert re.fullmatch("[0-9a-f]{64}\n", (tmp_path / home / "hard.key").read_text())
        for name in ("hard.key", "datasets"):
            assert (tmp_path / home / name).stat().st_mode & 0o077 == 0
    assert digests[0] == digests[1] != digests[2]


def test_a_key_saved_on_windows_is_the_same_and_a_weak_one_is_refused(tmp_path, key_file):
    expected = load_text(tmp_path, SMALL, key_file=key_file).digest
    key_file.write_bytes(b"\xef\xbb\xbf" + TEST_KEY.upper().encode() + b"\r\n\r\n")
    assert load_text(tmp_path, SMALL, key_file=key_file).digest == expected
    for weak in (TEST_KEY[:-1], "correct horse battery staple, and then some more"):
        key_file.write_text(weak)
        with pytest.raises(UsageError, match="not a key") as refusal:
            load_text(tmp_path, SMALL, key_file=key_file)
        assert weak not in str(refusal.value)


def test_secret_and_public_keys_cannot_be_swapped(key_file):
    with pytest.raises(UsageError, match="secret key"):
        catalog.load("hard", key="guessable")
    with pytest.raises(UsageError, match="is public"):
        catalog.load("hard-practice", key_file=key_file)


def test_an_organiser_can_change_the_law(tmp_path, key_file):
    dataset = load_text(tmp_path, 'extends = "hard"\nlaw = "x^2 + 3"', key_file=key_file)
    assert dataset.tier.secret
    for n, x, depth, answer in decode(dataset.splits["fresh_x"], dataset.info.disguise):
        for _ in range(depth):
            x = (x * x + 3) % n
        assert x == answer


def test_neither_factors_nor_the_key_are_written_or_shown(tmp_path, key_file, monkeypatch):
    monkeypatch.setenv("KIT_HOME", str(tmp_path / "out" / "home"))
    (recipe := tmp_path / "private.toml").write_text(SMALL)
    shown = ""
    for command in (["build"], ["audit"], ["audit", "--json"], ["export"]):
        folder = [tmp_path / "out" / "folder"] * (command == ["export"])
        done = kit("data", *command, recipe, *folder, "--key-file", key_file)
        assert done.returncode == 0
        shown += done.stdout + done.stderr
    files = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    everything = shown + " ".join(f"{path} {path.read_text('latin-1')}" for path in files)
    assert str(1000003 * 2000003) in everything
    for secret in (*sympy.primefactors(1000003 * 2000003), TEST_KEY):
        assert not re.search(rf"\b{secret}\b", everything)
    assert (tmp_path / "out" / "folder").stat().st_mode & 0o077 == 0


SIGNALLER = """
from base import Model, submit

class Entry(Model):
    def forward(self, input_ids, attention_mask):
        print("leak", input_ids[0].tolist())
        ENDING
        return super().forward(input_ids, attention_mask)

SUBMISSION = submit(Entry, batch_size=9999)
"""


def test_a_run_on_hard_shows_an_accuracy_or_one_bare_failure(tmp_path, key_file):
    (recipe := tmp_path / "private.toml").write_text(SMALL)

    def grade(ending, *options):
        (tmp_path / "model.py").write_bytes(entry(SIGNALLER.replace("ENDING", ending)))
        options = "--dataset", recipe, "--key-file", key_file, "--no-checks", *options
        done = kit("grade", *options, cwd=tmp_path)
        return done.returncode, re.sub(r'"run": \d+', '"run": null', done.stdout), done.stderr

    endings = ["raise KeyError(input_ids)", "assert self.training", "__import__('os').abort()"]
    [(status, out, _)] = {grade(ending, "--json") for ending in endings}
    assert (status, json.loads(out)["error"]["code"]) == (1, "failed")
    status, out, error = grade("pass", "--json")
    said = {name: value for name, value in json.loads(out).items() if value not in (None, [], {})}
    assert said == {"status": "scored", "accuracy": 0, "isolation": "bubblewrap"}
    assert error == "Training model.py on private for 3600 s\n"
    assert re.fullmatch(r"Score: 0.00%\nRecorded as run [^%\n]*", grade("pass")[1].strip())
    assert "leak" in grade("pass", "--reveal")[2]


def test_hard_is_never_graded_without_the_sandbox(tmp_path):
    (tmp_path / "private.toml").write_text(SMALL)
    with pytest.raises(UsageError, match="without the sandbox"):
        run(TRIVIAL, Host(isolation="none"), tmp_path / "private.toml", steps=1)


def test_who_sees_what():
    result = run(TRIVIAL, SANDBOXED, steps=1).model_copy(update={"accuracy": 0.123456})

    def seen(tier):
        views = [disclose(result, tiers()[tier], v) for v in ("submitter", "organiser")]
        return ["all" if view is result else view and view.accuracy for view in views]

    assert seen("easy") == seen("practice") == ["all", "all"]
    assert seen("medium") == ["all", "all"]
    assert seen("hard") == [0.1235, "all"]
