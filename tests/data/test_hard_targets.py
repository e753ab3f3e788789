"""What each way of answering is worth on Hard, under several keys, and under a drawn law."""

import itertools
import re
from collections import Counter, defaultdict
from functools import cache
from math import gcd, prod
from statistics import fmean

import pytest
import sympy
from reference import decoded

from kit.data import catalog
from kit.data.audit import audit
from kit.data.faults import faults
from kit.data.groups import choose_moduli
from kit.data.laws import Law
from kit.data.moduli import is_deep
from kit.data.stream import Stream

SCORED = "trained_x", "fresh_x", "unseen_n"
DRAWS = [*(("hard-practice", key) for key in (None, "a", "b")), ("hard-quadratic-practice", None)]
each_draw = pytest.mark.parametrize(("name", "key"), DRAWS)
primes = cache(sympy.primefactors)


def score(splits, is_right):
    return fmean(fmean(is_right(*row) for row in splits[split]) for split in SCORED)


def walker(name, key):
    """Returns a function from N, x and T to x and the T states that follow it."""
    law = catalog.load(name, key=key).info.law
    a, b, c = (1, 0, 0) if law == "square" else map(int, re.findall(r"(?<!\^)\b\d+", law))
    return lambda n, x, depth: list(
        itertools.accumulate(range(depth), lambda y, _: (a * y * y + b * y + c) % n, initial=x)
    )


@cache
def ceilings(name, key):
    """The scores of a perfect table, of one that guesses where it is lost, and of periods."""
    splits, walk = decoded(name, key), walker(name, key)
    trained = [(n, walk(n, x, depth)) for n, x, depth, _ in splits["train"]]
    table = {(n, x) for n, path in trained for x in path[:-1]}
    ends = defaultdict(Counter)
    for n, path in trained:
        ends[n][path[-1]] += len(path)
    guesses = {n: counts.most_common(1)[0][0] for n, counts in ends.items()}
    residues = {(p, x % p) for n, path in trained for p in primes(n) for x in path[1:]}

    def chained(n, x, depth, _):
        return (n, x) in table and all((n, y) in table for y in walk(n, x, depth - 1))

    def periodic(n, x, depth, _):
        return all((p, y % p) in residues for y in walk(n, x, depth)[1:] for p in primes(n))

    guessing = score(splits, lambda *row: chained(*row) or guesses.get(row[0]) == row[3])
    return score(splits, chained), guessing, score(splits, periodic)


@each_draw
def test_a_table_earns_little_and_a_learner_of_periods_not_much(name, key):
    table, guessing, periods = ceilings(name, key)
    assert 0.005 < table <= guessing <= 0.02
    assert periods <= 0.15


def test_the_audit_finds_the_same_ceilings_and_faults_a_ranked_set_that_a_table_wins():
    report, (table, _, periods) = audit(catalog.load("hard-practice")), ceilings(*DRAWS[0])
    assert (report.memorising, report.periods) == pytest.approx((table, periods))
    small = audit(catalog.load("hard-mini"))
    report.ranked = small.ranked = True
    assert [[fault.name for fault in faults(r)] for r in (report, small)] == [[], ["memorisable"]]


@each_draw
def test_sizes_rise_in_small_steps_and_each_is_worth_twice_a_table(name, key):
    splits = decoded(name, key)
    sizes = sorted({row[0].bit_length() for split in SCORED for row in splits[split]})
    assert (sizes[0], sizes[-1]) == (11, 40)
    assert max(b - a for a, b in itertools.pairwise(sizes)) <= 3
    assert min(score(splits, lambda n, *_, b=b: n.bit_length() == b) for b in sizes) >= 0.04


@each_draw
def test_every_unseen_modulus_has_a_large_prime_of_its_own(name, key):
    splits = decoded(name, key)
    trained = prod({row[0] for row in splits["train"]})
    for n in {row[0] for row in splits["unseen_n"] + splits["depth_ood_n_t_1"]}:
        assert gcd(primes(n)[-1], trained) == 1


@pytest.mark.parametrize("key", [None, "a", "b"])
def test_training_has_small_moduli_and_quotients_of_every_size(key):
    steps = [row[:2] for row in decoded("hard-practice", key)["train"] if row[2] == 1]
    moduli = {n for n, _ in steps}
    assert {n.bit_length() for n in moduli} == set(range(4, 41))
    assert sum(n < 1024 for n in moduli) > 200
    assert all(len(primes(n)) == 2 and prod(primes(n)) == n for n in moduli)
    quotients = Counter((x * x // n).bit_length() for n, x in steps)
    assert quotients[0] > 10_000
    assert min(quotients[bits] for bits in range(1, 40)) >= 100


def test_every_key_finds_enough_small_moduli():
    """A modulus that is deep at every depth is deep at whichever ones a key picks."""
    recipe = catalog.read_recipe(catalog.bundled()["hard"])
    small = {
        name: group.model_copy(update={"bits": [bits for bits in group.bits if bits < 18]})
        for name, group in recipe.moduli.items()
    }
    deep = cache(lambda modulus: is_deep(modulus, Law(), 4, set(range(1, 65))))
    for key in range(40):
        chosen = choose_moduli(recipe.model_copy(update={"moduli": small}), deep, Stream(key))
        assert list(map(len, chosen["unseen"])) == recipe.moduli["unseen"].count[:6]


def test_the_twins_differ_only_in_what_their_names_say():
    def table(name, *ignored):
        recipe = catalog.read_recipe(catalog.bundled()[name])
        return recipe.model_dump(exclude={"description", *ignored})

    practice = "tier", "key", "ladders"
    assert table("hard", *practice) == table("hard-practice", *practice)
    assert table("hard-quadratic", *practice) == table("hard-quadratic-practice", *practice)
    assert table("hard", "law") == table("hard-quadratic", "law")
    assert table("hard-plain", "disguise") == table("hard-practice", "disguise")
    assert not table("hard-plain")["disguise"]
    assert not table("hard")["ladders"]  # so a ranked run is asked nothing that is not scored


def test_the_key_draws_the_law_and_the_rows_follow_it(tmp_path):
    name, key = DRAWS[-1]
    walk = walker(name, key)
    for rows in decoded(name, key).values():
        assert all(walk(n, x, depth)[-1] == y for n, x, depth, y in rows[::7])
    (recipe := tmp_path / "drawn.toml").write_text(
        'extends = "easy"\nlaw = "[2,9]x^2 - [1, 99] x + [1,99]"\n'
        "moduli.seen = { bits = [11], count = 2, deep = true, pairs = 640 }\n"
        "moduli.unseen = { bits = [11], count = 4, deep = true }"  # which many laws lack
    )
    laws = {Law.parse(catalog.load(str(recipe), key=str(key)).info.law) for key in range(4)}
    assert len(laws) == 4
    assert all(2 <= law.times <= 9 and -99 <= law.linear <= -1 <= law.plus <= 99 for law in laws)
