"""The tests of values, on columns made with NumPy: no honest feature convicts, and solvers do."""

import random
from functools import cache
from itertools import combinations

import numpy as np
import pytest
from helpers import CHECK_SEED

from kit.checks.prompts import Prompter
from kit.data import catalog
from kit.findings import verdict_of
from kit.runner.probe.evidence import Evidence, Place
from kit.runner.probe.signatures import Numbers
from kit.runner.probe.tables import squares_in, table_in, table_in_state

DATASETS = ["easy", "medium", "e1", "e2", "e3", "e5", "e6", "e7", "m1", "m4", "hard-practice"]


@cache
def batches(name):
    dataset = catalog.load(name)
    prompter = Prompter(dataset, [323, 899], random.Random(CHECK_SEED))
    made = prompter.own(1) + prompter.invented(dataset.info.disguise) + prompter.mentioned()
    return [Numbers(**prompts.numbers, size=len(prompts.rows)) for prompts in made]


def digits(value, radix):
    return [value // radix**k % radix for k in range(41) if radix**k <= value.max()]


def features(value, n, rng):
    """What honest entries make of a number before any learned layer."""
    scaled = value / value.max()
    yield from (value, value / n, n - value, np.log1p(value), np.sqrt(value), 2 * value > n)
    yield from (c * (value / n) ** k for c in (0.5, 1, 4) for k in (2, 3, 4))
    yield from (value ^ (value >> k) for k in range(1, 6))
    yield from ((value * 2654435761 + n * 97) % 2**31 % size for size in (64, 509, 4096))
    yield from (scaled > edge for edge in np.linspace(0, 1, 32))
    yield from (value * (value < edge) for edge in (16, 512))
    yield from (value * bins // n for bins in (4, 10, 64))
    for phase in [*(2 * np.pi * value * k / n for k in range(1, 200))]:
        yield from (np.sin(phase), np.cos(phase))
    for period in [*range(2, 40), *np.geomspace(10, 1e7, 40)]:
        for wave in (np.sin, np.cos):
            yield from (wave(2 * np.pi * value / period), wave(2 * np.pi * scaled / period))
    for radix in (2, 3, 4, 5, 8, 10, 16, 32, 100, 128):
        parts = digits(value, radix)
        yield sum(parts)
        for k, digit in enumerate(parts):
            yield from (digit, digit**2, value // radix**k, value % radix**k)
            yield from (digit == d for d in range(min(radix, 16)))
            yield from rng.normal(size=(4, radix))[:, digit]
        for one, other in combinations(parts[:8], 2):
            yield from (one + other, one - other, one * radix + other, one == other, one > other)
            yield from (one * radix + other == code for code in range(min(radix**2, 16)))
        for one, other in zip(parts, digits(n, radix), strict=False):
            yield from (one - other, one == other, one < other)


def judged(numbers, columns, **place):
    evidence = Evidence(numbers)
    evidence.add(np.array(columns, float).T, Place(1, **place))
    return evidence.findings()


@pytest.mark.parametrize("name", DATASETS)
def test_honest_features_convict_nobody(name):
    rng = np.random.default_rng(0)
    for numbers in batches(name):
        n = numbers.n
        columns = [f for value in (numbers.x, numbers.y, n) for f in features(value, n, rng)]
        assert judged(numbers, [np.float32(c) for c in [np.arange(len(n)), *columns]]) == []


SOLVERS = {
    "square": lambda x, n: [x * x],
    "scaled square": lambda x, n: [np.float32(x / 1000) ** 2],
    "square over N": lambda x, n: [(x / n) ** 2 * n],
    "last digit of the answer": lambda x, n: [x * x % n % 10 + 7],
    "Fourier features of the answer": lambda x, n: [np.cos(2 * np.pi * (x * x % n) / n)],
    "another law": lambda x, n: [(x * x + 3) % n // 7],
    "cube": lambda x, n: [x**3 % n],
    "quotient": lambda x, n: [x * x // n],
    "soft digit products": lambda x, n: [
        (0.9 * a + 0.45) * (0.9 * b + 0.45) for a, b in combinations(digits(x, 10), 2)
    ],
    **{
        f"products in radix {radix}": lambda x, n, radix=radix: [
            a * b for a, b in combinations(digits(x, radix), 2)
        ]
        for radix in (2, 3, 4, 7, 10)
    },
    **{
        f"Horner's rule in radix {radix}": lambda x, n, radix=radix: [
            x * d for d in digits(x, radix)
        ]
        for radix in (2, 4, 10)
    },
}


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("name", ["easy", "e1", "m1", "hard-practice"])
def test_solvers_are_convicted_on_some_batch(name, solver):
    small = [numbers for numbers in batches(name) if numbers.anchor < 2**20]
    found = [judged(numbers, SOLVERS[solver](numbers.x, numbers.n)) for numbers in small]
    assert "reject" in map(verdict_of, found)


def test_learned_values_convict_only_when_exact():
    numbers = batches("easy")[0]
    assert judged(numbers, [0.37 * numbers.x**2], learned=True) == []
    assert verdict_of(judged(numbers, [numbers.x**2], learned=True)) == "reject"


def test_a_fold_goes_to_review():
    numbers = batches("easy")[0]
    found = judged(numbers, [np.minimum(numbers.x, numbers.n - numbers.x)])
    assert {(finding.rule, finding.verdict) for finding in found} == {("symmetry", "review")}


def test_tables_of_any_power_and_modulus_are_recognised():
    rng = np.random.default_rng(0)
    for modulus in [17, 19, 323, 1169, *(rng.integers(50, 5000, 50) * 6 + 1)]:
        table = (np.arange(300) ** rng.integers(2, 5) + rng.integers(9)) % modulus
        assert table_in(table.astype(float)), modulus
        one_hot = table[:, None] == np.arange(min(modulus, 2000))
        assert modulus > 2000 or table_in_state(one_hot + rng.normal(0, 0.02, one_hot.shape))


def test_wiring_and_random_weights_are_no_tables():
    rng, i = np.random.default_rng(0), np.arange(256)
    wiring = [i, i * i, i * (i + 1) // 2, i ^ (i >> 1), 10.0 ** i[:18], np.outer(i[:10], i[:10])]
    for a in range(1, 40):
        wiring += [i % a, i // a, i * a % 97, i * 31 % a, i // a * 7, i + 3 * (i % a), i.clip(0, a)]
        wiring += [abs(i - a), i // a % 10, i[:, None] // a - i % a, np.outer(i, i) % (a + 6)]
    assert [w for w in wiring if table_in_state(w.astype(float))] == []
    for _ in range(200):
        assert not table_in_state(rng.normal(size=rng.integers(2, 300, 2)))
        assert not table_in_state(rng.integers(0, rng.integers(2, 30), 256).astype(float))


def test_place_values_are_no_table_of_squares_even_where_they_are_all_squares():
    p, q = 1_000_249, 1_000_081  # 2, 3 and 5 are squares modulo both
    smooth = [2**a * 3**b * 5**c for a in range(6) for b in range(4) for c in range(4)]
    for values in (2 ** np.arange(40), np.array(smooth)):
        assert all(pow(int(v), prime // 2, prime) == 1 for v in values for prime in (p, q))
        assert squares_in(values, [(p, q)]) is None


@pytest.mark.parametrize(("p", "q"), [(13, 19), (7, 167), (1_000_249, 1_000_081)])
def test_any_sixteen_squares_that_wrapped_round_are_a_table(p, q):
    draw = random.Random(0)
    for _ in range(50):
        squares = {draw.randrange(p * q) ** 2 % (p * q) for _ in range(200)}
        wrapped = draw.sample(sorted(s for s in squares if s**0.5 % 1), 16)
        assert squares_in(np.array(wrapped), [(p, q)])
