"""The generator, checked against plain squaring and sympy, and its cache."""

import json
import math
import random
import subprocess
from collections import Counter
from functools import cache

import pytest
import sympy
from helpers import KIT, kit

from kit.data import cache as dataset_cache
from kit.data import catalog
from kit.data.recipe import read_recipe
from kit.errors import UsageError

OFFICIAL = [f"{tier}{number}" for tier in "em" for number in range(1, 11)]
RECIPE = """
[moduli]
seen = { factors = [[17, 19]] }

[splits]
train = { depths = [1, 2], rows = 100 }
test = { depths = [3], rows = 50 }
"""


def decode(rows):
    """(N, x, T, answer) for each row, read from the tokens as the contract describes them."""

    def numbers(tokens):
        return map(int, "".join(str(t - 7) if t >= 7 else " " for t in tokens).split())

    pairs = zip(rows.prompts.to_lists(), rows.answers.to_lists(), strict=True)
    return [(*numbers(prompt), *numbers(answer)) for prompt, answer in pairs]


@cache
def decoded(name):
    return {split: decode(rows) for split, rows in catalog.load(name).splits.items()}


def load_text(tmp_path, text):
    (tmp_path / "mine.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return catalog.load(str(tmp_path / "mine.toml"))


def test_the_contracts_example_row(tmp_path):
    train = load_text(tmp_path, RECIPE.replace("rows = 100", "rows = 288")).train
    index = train.prompts.to_lists().index([2, 10, 9, 10, 3, 12, 4, 9])
    assert train.answers.to_lists()[index] == [10, 7, 9]


@pytest.mark.parametrize("name", [*OFFICIAL, "easy"])
def test_labels_are_repeated_squares_of_units_and_no_prompt_repeats(name):
    rows = [row for split in decoded(name).values() for row in split]
    assert len({row[:3] for row in rows}) == len(rows) == read_recipe(catalog.bundled()[name]).rows
    for n, x, depth, answer in random.Random(0).sample(rows, 2000):
        assert 0 < x < n
        assert math.gcd(x, n) == 1
        for _ in range(depth):
            x = x * x % n
        assert x == answer


@pytest.mark.parametrize("name", [*OFFICIAL, "easy"])
def test_ladders_use_the_same_unused_pairs_at_every_rung(name):
    splits = decoded(name)
    used = {row[:2] for s, rows in splits.items() if not s.startswith("depth") for row in rows}
    trained = {row[0] for row in splits["train"]}
    for prefix, is_trained in (("depth_t_", True), ("depth_ood_n_t_", False)):
        pairs = [row[:2] for row in splits[f"{prefix}1"]]
        assert not used.intersection(pairs)
        assert {n in trained for n, _ in pairs} == {is_trained}
        for depth in (1, 2, 4, 8, 16, 32, 64):
            assert [row[:3] for row in splits[f"{prefix}{depth}"]] == [(*p, depth) for p in pairs]


@pytest.mark.parametrize(
    ("name", "seconds", "max_seq_len", "sizes"),
    [
        ("e1", 60, 13, [600, 150, 100, 38, 512]),
        ("e3", 60, 13, [3200, 800, 800, 512, 512]),
        ("m1", 600, 15, [27000, 3000, 3000, 192, 512]),
        ("m4", 600, 21, [81000, 9000, 9000, 768, 768]),
        ("m5", 600, 17, [81000, 9000, 3000, 768, 768]),
    ],
)
def test_official_sets_have_their_published_shape(name, seconds, max_seq_len, sizes):
    dataset = catalog.load(name)
    names = ["train", "test", "ood", "depth_t_1", "depth_ood_n_t_64"]
    assert [len(dataset.splits[split]) for split in names] == sizes
    assert (dataset.info.seconds, dataset.info.max_seq_len) == (seconds, max_seq_len)
    assert (dataset.info.vocab_size, dataset.info.max_steps) == (17, 1_000_000)


@pytest.mark.parametrize("bits", [9, 14, 25, 64, 65, 160])
def test_sampled_moduli_are_balanced_and_labels_agree_with_sympy(bits, tmp_path):
    text = RECIPE.replace("factors = [[17, 19]]", f"bits = [{bits}], count = 2")
    rows = decode(load_text(tmp_path, text.replace("[3]", "[77]")).splits["test"])
    moduli = {row[0] for row in rows}
    assert len(moduli) == 2
    assert {n.bit_length() for n in moduli} == {bits}
    assert all(answer == pow(x, 2**depth, n) for n, x, depth, answer in rows)
    for n in moduli if bits <= 65 else ():
        assert [p.bit_length() for p in sympy.primefactors(n)] == [bits // 2, bits - bits // 2]
        order = int(sympy.reduced_totient(n))
        assert all(a == pow(x, pow(2, t, order), n) for m, x, t, a in rows if m == n)


def test_rows_are_spread_over_sizes_and_depths():
    cells = Counter((n.bit_length(), depth) for n, _, depth, _ in decoded("e5")["train"])
    assert cells == {(bits, depth): 800 for bits in (10, 11) for depth in (1, 2, 3)}


def test_easys_fresh_x_lie_on_no_training_trajectory():
    splits = decoded("easy")
    visited = {pow(x, 2**t, n) for n, x, depth, _ in splits["train"] for t in range(depth + 1)}
    assert not visited & {row[1] for row in splits["fresh_x"] + splits["depth_t_1"]}
    assert {row[1] for row in splits["deeper"]} <= {row[1] for row in splits["train"]}
    assert set(catalog.load("easy").train.answers.lengths) == {4}


def test_a_recipe_saved_on_windows_is_the_same(tmp_path):
    saved = b"\xef\xbb\xbf" + RECIPE.replace("\n", "\r\n\r\n").encode()
    assert load_text(tmp_path, saved).digest == load_text(tmp_path, RECIPE).digest


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("rows = 100", "rows = 289", "only 288"),
        ("rows = 100", "rows = 10000000000", "the limit is"),
        ("rows = 100", "row = 100", "row: unknown key"),
        ("rows = 50", 'rows = 250, x = "fresh"', "splits.test"),
        ("[17, 19]", "[17, 21]", "not two distinct primes"),
        ("factors = [[17, 19]]", "bits = [10], count = 7", "only 6 moduli"),
        ("factors = [[17, 19]]", "bits = [40]", "give a count"),
        ("seen =", "other =", "moduli.seen"),
        ("test =", "depth_t_1 =", "reserved"),
        ("[1, 2]", "[1, 1]", "twice"),
        ("[splits]", "[splits", "line 5"),
        pytest.param("[1, 2]", "[" * 9000, "not valid TOML", id="nested"),
    ],
)
def test_an_impossible_recipe_is_refused_with_the_reason(old, new, reason, tmp_path):
    with pytest.raises(UsageError, match=reason):
        load_text(tmp_path, RECIPE.replace(old, new))


@pytest.mark.parametrize("seed", range(30))
def test_a_damaged_cache_is_rebuilt(seed, tmp_path):
    good = load_text(tmp_path, RECIPE)
    path = dataset_cache.location(read_recipe(tmp_path / "mine.toml"))
    data, rng = bytearray(path.read_bytes()), random.Random(seed)
    if seed % 5:
        data[rng.randrange(len(data) if seed % 2 else 900)] ^= 1 << rng.randrange(8)
    else:
        del data[rng.randrange(len(data)) :]
    path.write_bytes(data)
    again = load_text(tmp_path, RECIPE)
    assert (again.digest, again.info) == (good.digest, good.info)


def test_concurrent_builds_agree(tmp_path, monkeypatch):
    expected = catalog.load("m3").digest
    monkeypatch.setenv("KIT_HOME", str(tmp_path))
    command = [*KIT, "data", "build", "m3", "--json"]
    builders = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(6)]
    assert {json.loads(b.communicate()[0])[0]["digest"] for b in builders} == {expected}
    assert len(list(tmp_path.rglob("*.safetensors"))) == 1
    assert not list(tmp_path.rglob("*.partial"))


def test_list_names_every_recipe():
    names = [entry["name"] for entry in json.loads(kit("data", "list", "--json").stdout)]
    assert names[0] == "easy"
    assert names[-20:] == OFFICIAL
    assert "N = 323" in kit("data", "list").stdout
