"""The generator, checked against plain squaring and sympy, and its cache."""

import json
import math
import random
import subprocess
from collections import Counter

import pytest
import sympy
from helpers import KIT, kit
from reference import RECIPE, decode, decoded, load_text

from kit.data import cache as dataset_cache
from kit.data import catalog
from kit.errors import UsageError

OFFICIAL = [f"{tier}{number}" for tier in "em" for number in range(1, 11)]


def test_the_contracts_example_row(tmp_path):
    train = load_text(tmp_path, RECIPE.replace("rows = 100", "rows = 288")).train
    index = train.prompts.to_lists().index([2, 10, 9, 10, 3, 12, 4, 9])
    assert train.answers.to_lists()[index] == [10, 7, 9]


@pytest.mark.parametrize("name", [*OFFICIAL, "easy", "medium"])
def test_labels_are_repeated_squares_of_units_and_no_prompt_repeats(name):
    rows = [row for split in decoded(name).values() for row in split]
    assert len({row[:3] for row in rows}) == len(rows)
    for n, x, depth, answer in random.Random(0).sample(rows, 2000):
        assert 0 < x < n
        assert math.gcd(x, n) == 1
        for _ in range(depth):
            x = x * x % n
        assert x == answer


@pytest.mark.parametrize("name", [*OFFICIAL, "easy", "medium"])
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
    assert (dataset.tier.seconds, dataset.info.max_seq_len) == (seconds, max_seq_len)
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


@pytest.mark.parametrize(
    ("law", "step"),
    [
        ("Cube", lambda x: x**3),
        ("x^2 + 1", lambda x: x * x + 1),
        ("x**4", lambda x: x**4),
        ("3x + 7", lambda x: 3 * x + 7),
        ("x - 5", lambda x: x - 5),
        ("3x² - 5x + 2", lambda x: 3 * x * x - 5 * x + 2),
        ("x^2 + x", lambda x: x * x + x),
        ("2*x^3-1", lambda x: 2 * x**3 - 1),
    ],
)
def test_other_laws_match_plain_iteration_and_fresh_x_stay_fresh(law, step, tmp_path):
    text = RECIPE.replace("rows = 100", "rows = 30").replace("[3]", '[37], x = "fresh"')
    dataset = load_text(tmp_path, f"law = '{law}'\n{text}")
    visited = set()
    for n, x, depth, answer in decode(dataset.train) + decode(dataset.splits["test"]):
        assert depth < 37 or x not in visited
        for _ in range(depth):
            visited |= {x, step(x) % n} if depth < 37 else set()
            x = step(x) % n
        assert x == answer


@pytest.mark.parametrize("law", ["square", "cube", "5x + 3"])
def test_the_deepest_t_agrees_with_the_cycle(law, tmp_path):
    step = {"square": lambda x: x * x, "cube": lambda x: x**3, "5x + 3": lambda x: 5 * x + 3}[law]
    text = f"law = '{law}'\n" + RECIPE.replace("[3]", f"[{2**32}]")
    for n, x, depth, answer in decode(load_text(tmp_path, text).splits["test"]):
        states = []
        while x not in states:
            states.append(x)
            x = step(x) % n
        cycle = states[(tail := states.index(x)) :]
        assert answer == cycle[(depth - tail) % len(cycle)]


def test_a_modulus_of_2048_bits(tmp_path):
    text = RECIPE.replace("factors = [[17, 19]]", "bits = 2048, count = 1")
    for n, x, _, answer in decode(load_text(tmp_path, text).splits["test"]):
        assert (n.bit_length(), answer) == (2048, pow(x, 8, n))


def test_progress_is_reported_only_while_building(tmp_path):
    seen = []
    for _ in range(2):
        load_text(tmp_path, RECIPE, key=str(tmp_path), on_progress=seen.append)
    assert seen == [0, 0.4, 0.8, 1]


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
        ("[splits]", "[ladders]\nunseen_n = { rows = 5 }\n[splits]", "other moduli"),
        ("[splits]", "[splits]\npad = true", "above the first"),
        ("[17, 19]]", "[17, 19]], deep = true", "not deep"),
        ("factors = [[17, 19]]", "bits = 8, deep = true", "only 0 deep moduli"),
        ("factors = [[17, 19]]", "bits = 2049, count = 1", "2048 bits"),
        ("factors = [[17, 19]]", "bits = 2048, count = 9000", "bits of moduli"),
        ("rows = 100", "rows = [1, 2]", "one value"),
        ("rows = 100", "rows = 1.5", "share"),
        ("[3]", f"[{2**32 + 1}]", "1 to 2"),
        ("[moduli]", "law = 'x!'\n[moduli]", "a law is"),
        ("[moduli]", "extends = '../x'\n[moduli]", "extends"),
        ("[moduli]", "tier = 'hard'\nkey = 'abc'\n[moduli]", "key-file"),
        pytest.param("[1, 2]", "[" * 9000, "nested too deeply", id="nested"),
        pytest.param("seen =", "a." * 16_000 + "a =", "line 3: a dotted key", id="dotted"),
        pytest.param("[splits]", "[" + '"\\"." . \'a\'.' * 2000 + "a]", "32 parts", id="quoted"),
    ],
)
def test_an_impossible_recipe_is_refused_with_the_reason(old, new, reason, tmp_path):
    with pytest.raises(UsageError, match=reason):
        load_text(tmp_path, RECIPE.replace(old, new))


def test_a_law_with_no_shortcut_has_a_limit_on_its_steps(tmp_path):
    with pytest.raises(UsageError, match="no shortcut; the limit is 100,000,000"):
        load_text(tmp_path, "law = 'x^2+1'\n" + RECIPE.replace("[3]", f"[{2**32}]"))


@pytest.mark.parametrize("seed", range(30))
def test_a_damaged_cache_is_rebuilt(seed, tmp_path):
    good = load_text(tmp_path, RECIPE)
    path = dataset_cache.location(catalog.read_recipe(tmp_path / "mine.toml"), "public")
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


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('law = "x^[2, 3]"', "stands for a coefficient"),
        ('law = "x^2 + 1[2, 3]"', "stands for a coefficient"),
        ('law = "x^2 + [9, 3]"', "lowest, highest"),
        ('law = "[0, 3] x^2"', "a law is"),
        ('law = "x^1 + 2x"', "a law is"),
        ("moduli.seen = { bits = 11, count = 1, new_primes = true }", "is trained on"),
        ("moduli.seen = { factors = [7, 167], smallest_factor = 2 }", "goes with bits"),
        ("moduli.unseen = { factors = [11, 167], new_primes = true }", "breaks new_primes"),
        ("splits.test = { depths = 5, rows = 9, by_length = true }", "cannot be by_length"),
        ('splits.test = { depths = 5, rows = 9, x = "fresh", training = true }', "only be `any`"),
    ],
)
def test_options_that_cannot_work_are_refused(line, words, tmp_path):
    with pytest.raises(UsageError, match=words):
        load_text(tmp_path, f'extends = "easy"\n{line}')


def test_by_length_gives_each_length_its_share_and_can_take_every_x(tmp_path):
    text = RECIPE.replace("rows = 100", "rows = 288, by_length = true")
    assert len({row[1] for row in decode(load_text(tmp_path, text).train)}) == 288
    text = text.replace("factors = [[17, 19]]", "bits = 30, count = 300")
    lengths = Counter(row[1].bit_length() for row in decode(load_text(tmp_path, text).train))
    assert sorted(lengths) == list(range(1, 31)) and max(lengths.values()) < 40
