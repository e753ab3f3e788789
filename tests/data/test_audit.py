import dataclasses
import json
import random
from functools import cache
from math import gcd

import pytest
from helpers import kit
from reference import RECIPE, decoded, load_text

from kit.data import catalog
from kit.data.audit import audit
from kit.data.cycles import cycles
from kit.data.faults import faults
from kit.data.laws import Law
from kit.rows import Rows

OFFICIAL = [f"{tier}{number}" for tier in "em" for number in range(1, 11)]


@cache
def audited(name):
    return audit(catalog.load(name))


def found(report):
    return {fault.name for fault in faults(report)}


@pytest.mark.parametrize("name", ["easy", "medium", "hard-mini", "queens", "parity"])
def test_our_sets_have_no_faults(name):
    assert found(audited(name)) == set()


def test_e1s_known_faults():
    report = audited("e1")
    assert found(report) == {
        *("tiny-splits", "fake-depth", "same-map", "answers-collapse"),
        *("length-unscored", "no-fresh-x", "ladder-not-fresh"),
    }
    assert (report.moduli[0].n, report.moduli[0].period) == (323, 6)
    assert report.moduli[0].same_depths == [[4, 16, 64], [8, 32]]
    assert report.splits["ood"].answers == 9
    assert report.splits["test"].trained_x > 0.9


def test_the_other_official_sets_known_faults():
    assert audited("e10").splits["ood"].repeated == 1
    assert sum(audited(name).splits["depth_t_64"].repeated == 1 for name in OFFICIAL) == 5
    even = [name for name in OFFICIAL if "step-unidentifiable" in found(audited(name))]
    assert even == ["e3", "e4", "m1", "m2", "m3", "m4", "m5"]


def test_memorisation_scores_are_those_of_real_tables():
    splits = decoded("e5")
    labels = {(n, x, answer) for n, x, _, answer in splits["train"]}
    steps = {(n, pow(x, 2**t, n)) for n, x, depth, _ in splits["train"] for t in range(depth)}
    for name in ("test", "ood", "depth_t_2"):
        rows, report = splits[name], audited("e5").splits[name]
        assert report.lookup == sum((n, x, y) in labels for n, x, _, y in rows) / len(rows)
        chained = [all((n, pow(x, 2**t, n)) in steps for t in range(d)) for n, x, d, _ in rows]
        assert report.composed == sum(chained) / len(rows)


def test_leaks_and_wrong_labels_are_found():
    dataset = catalog.load("easy")
    test = dataset.splits["test"]
    spoiled = {
        "again": test,
        "leak": dataset.train,
        "wrong": Rows(test.prompts, test.answers[::-1]),
    }
    report = audit(dataclasses.replace(dataset, splits=dataset.splits | spoiled))
    assert found(report) == {"shared-prompts", "leaked-prompts", "wrong-labels"}
    train = Rows(dataset.train.prompts, dataset.train.answers[::-1])
    report = audit(dataclasses.replace(dataset, splits=dataset.splits | {"train": train}))
    assert "wrong-labels" in found(report)


@pytest.mark.parametrize("seed", range(10))
def test_walking_agrees_with_group_theory(seed, monkeypatch):
    rng = random.Random(seed)
    n = rng.choice([7, 11, 13, 17, 23]) * rng.choice([29, 31, 37, 47, 59])
    starts = rng.sample([x for x in range(n) if gcd(x, n) == 1], 32)
    arguments = Law(power=rng.choice([2, 3])), n, starts, [*range(1, 40), 2**32]
    exact = cycles(*arguments)
    monkeypatch.setattr("kit.data.cycles.MAX_FACTORED_BITS", 0)
    assert cycles(*arguments) == dataclasses.replace(exact, exact=False)


def test_large_moduli_and_depths_are_audited_by_sampling(tmp_path):
    text = RECIPE.replace("factors = [[17, 19]]", "bits = 512, count = 2")
    report = audit(load_text(tmp_path, text.replace("[3]", f"[3, {2**32}]")))
    assert report.sampled
    assert [(modulus.period, modulus.same_depths) for modulus in report.moduli] == [(None, [])] * 2
    assert (report.splits["test"].mislabelled, report.splits["test"].repeated) == (0, 0)


def test_a_folder_audits_like_its_recipe(tmp_path):
    kit("data", "export", "e7", tmp_path / "e7")
    ours, folder = (kit("data", "audit", name, "--json").stdout for name in ("e7", tmp_path / "e7"))
    assert json.loads(folder) == json.loads(ours)
    assert "fake-depth" in kit("data", "audit", tmp_path / "e7").stdout


def test_a_folder_of_other_prompts_gets_the_checks_that_apply(tmp_path):
    kit("data", "export", "multiplication", tmp_path)
    (tmp_path / "dataset_config.json").write_text('{"vocab_size": 17, "max_seq_len": 99}')
    report = audit(catalog.load(str(tmp_path)))
    assert (report.moduli, report.splits["test"].trained_prompts) == ([], 0)
