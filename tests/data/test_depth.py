"""Easy, Medium and Hard measure depth. Checked on every row, by plain squaring."""

import itertools
from collections import Counter

import pytest
import sympy
from reference import decoded

from kit.data import catalog
from kit.data.laws import Law
from kit.data.moduli import candidates, is_deep
from kit.data.stream import Stream

SETS = [("easy", None), ("medium", None), *(("hard-practice", key) for key in (None, "a", "b"))]
each_set = pytest.mark.parametrize(("name", "key"), SETS)


def trajectory(n, x, depth):
    return list(itertools.accumulate(range(depth), lambda y, _: y * y % n, initial=x))


def unscored(split):
    return split == "train" or split.startswith("depth_")


@each_set
def test_splits_separate_the_skills(name, key):
    splits = decoded(name, key)
    train = splits["train"]
    depths, moduli, starts = (
        {row[2] for row in train},
        {r[0] for r in train},
        {r[:2] for r in train},
    )
    visited = {(n, state) for n, x, depth, _ in train for state in trajectory(n, x, depth)}

    def kind(n, x, depth, _):
        start = "trained" if (n, x) in starts else "met" if (n, x) in visited else "fresh"
        when = "deeper" if depth > max(depths) else "same" if depth in depths else "other"
        return (start if n in moduli else "unseen"), when

    kinds = {s: {kind(*row) for row in rows} for s, rows in splits.items() if not unscored(s)}
    expected = {
        "test": {("trained", "same")},
        "deeper": {("trained", "deeper")},
        "fresh_x": {("fresh", "same")},
    }
    if name == "medium":
        expected["unseen_n"] = {("unseen", "same")}
    if name == "hard-practice":
        starts_of = {"trained_x": "trained", "fresh_x": "fresh", "unseen_n": "unseen"}
        expected = {split: {(start, "deeper")} for split, start in starts_of.items()}
        assert sum(len(splits[split]) for split in kinds) >= 20_000
    assert kinds == expected
    assert 1 in depths
    assert min(len(splits[split]) for split in kinds) >= 500
    assert not visited & {row[:2] for row in splits.get("depth_t_1", [])}
    prompts = [row[:3] for rows in splits.values() for row in rows]
    assert len(set(prompts)) == len(prompts)
    assert max(depth for _, _, depth in prompts) <= 64


@each_set
def test_deeper_answers_are_new_and_a_constant_fails(name, key):
    splits = decoded(name, key)
    deepest = max(row[2] for row in splits["train"])
    [(commonest, _)] = Counter(row[3] for row in splits["train"]).most_common(1)
    for split, rows in splits.items():
        paths = [trajectory(n, x, depth) for n, x, depth, _ in rows]
        assert [path[-1] for path in paths] == [row[3] for row in rows]
        if rows[0][2] > deepest:
            assert sum(path[-1] in path[: deepest + 1] for path in paths) <= 0.02 * len(rows), split
        if not unscored(split):
            assert sum(row[3] == commonest for row in rows) < 0.01 * len(rows), split


@each_set
def test_no_two_depths_are_one_map(name, key):
    for n in {
        row[0] for split, rows in decoded(name, key).items() if split != "train" for row in rows
    }:
        order = int(sympy.reduced_totient(n))
        assert len({pow(2, depth, order) for depth in range(65)}) == 65


@each_set
def test_x_and_the_answer_are_as_wide_as_n(name, key):
    for rows in catalog.load(name, key=key).splits.values():
        x_at, t_at = ((rows.prompts.ids == mark).argmax(1) for mark in (3, 4))
        assert (x_at - 1 == rows.answers.lengths).all()
        assert (t_at - x_at - 1 == rows.answers.lengths).all()


@pytest.mark.parametrize("power", [2, 3])
def test_the_formulas_for_deep_moduli_agree_with_counting(power):
    depths, verdicts = {1, 2, 3, 5, 11, 29, 64}, Counter()
    for modulus in candidates(11, Stream(0), 5):
        n = modulus.n
        maps = [[x for x in range(n) if x % modulus.p and x % modulus.q]]
        table = [x**power % n for x in range(n)]
        for _ in range(64):
            maps.append([table[x] for x in maps[-1]])
        orbits = list(zip(*maps, strict=True))
        repeats = max(sum(o[d] in o[:4] for o in orbits) for d in depths if d > 3) / len(orbits)
        deep = len(set(map(tuple, maps))) == 65 and len(set(maps[64])) >= 100 and repeats <= 0.02
        assert is_deep(modulus, Law(power=power), 3, depths) == deep
        verdicts[deep] += 1
    assert len(verdicts) == 2
