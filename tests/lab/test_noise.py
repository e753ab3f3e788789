import json
import math

import numpy as np
import pytest
from benches import cli, made_up

from kit import lab
from kit.lab import noise
from kit.lab.entries import chosen, spans


@pytest.mark.parametrize(("freedom", "t"), [(1, 12.706), (2, 4.303), (9, 2.262), (999, 1.962)])
def test_students_t_is_that_of_the_tables(freedom, t):
    assert noise.student(freedom) == pytest.approx(t, abs=1e-3)


@pytest.mark.parametrize("seeds", [2, 5])
@pytest.mark.parametrize(("by_seed", "by_row"), [(0, 0), (0.15, 0), (0, 0.4), (0.05, 0.4)])
def test_intervals_cover_the_truth_whichever_noise_is_larger(seeds, by_seed, by_row):
    random, covered = np.random.default_rng(0), []

    def entry(accuracy):
        luck = random.uniform(-by_seed, by_seed, (seeds, 1))
        chances = [accuracy + luck + random.uniform(-by_row, by_row, n) for n in (100, 300)]
        return [(random.random(chance.shape) < chance).astype(int) for chance in chances]

    for _ in range(300):
        first, second = entry(0.45), entry(0.55)
        low, high = noise.accuracy_interval(first)
        least, most = noise.difference_interval([b - a for a, b in zip(first, second, strict=True)])
        covered.append((low <= 0.45 <= high, least <= 0.1 <= most))
    assert np.mean(covered, 0).min() >= 0.92


@pytest.mark.parametrize(
    ("won", "lost"), [(0, 0), (5, 0), (6, 0), (8, 2), (15, 3), (60, 45), (70, 40)]
)
def test_one_seed_agrees_with_mcnemars_exact_test(won, lost):
    changes = np.array([[1] * won + [-1] * lost + [0] * 900])
    p = 2 * sum(math.comb(won + lost, k) for k in range(lost + 1)) / 2 ** (won + lost)
    assert (noise.difference_interval([changes])[0] > 0) == (p < 0.05)


def test_pairing_finds_a_small_steady_gain_and_doubts_a_lucky_seed(own_home):
    for seed, lucky in enumerate((250, 250, 450)):
        made_up(lambda rows: rows < 250, seed=seed, label="old")
        made_up(lambda rows: rows < 260, seed=seed, label="steady", source=b"X = 2")
        made_up(lambda rows, n=lucky: rows < n, seed=seed, label="lucky", source=b"X = 3")
    made_up(seed=9, label="steady", source=b"X = 2")

    steady = json.loads(cli("runs", "compare", "old", "steady", "--json").stdout)
    assert steady["difference"] == pytest.approx((10 / 501 + 10 / 600 + 10 / 501) / 3)
    assert (steady["exceeds_noise"], steady["seeds"]) == (True, [0, 1, 2])
    assert "runs 10" in steady["notes"][0]
    assert lab.summarise("old").interval[1] > steady["second"]  # unpaired, it would be missed
    assert "first is better" in cli("runs", "compare", "steady", "old").stdout
    assert lab.compare("old", "lucky").exceeds_noise is False
    assert lab.compare(7, 9).exceeds_noise is None

    lucky = lab.summarise("3,6,9")
    margin = 4.303 * lucky.deviation / math.sqrt(3)
    assert lucky.seed_interval[0] == pytest.approx(lucky.accuracy - margin, abs=1e-4)


def test_what_cannot_be_paired_is_refused(own_home):
    made_up(label="reused"), made_up(seed=1), made_up(name="e1")
    made_up(label="reused", source=b"X = 2")
    assert [run.id for run in chosen("reused")] == [4]
    assert spans([4, 1, 2, 3, 9]) == "1-4,9"
    for first, second, words in [
        (1, 2, "no seed"),
        (1, 3, "different rows"),
        ("1-4", 1, "1-2; 3; 4"),
        ("1-99999999999", 1, "no run 9"),
        ("nothing", 1, "label nothing"),
    ]:
        with pytest.raises(lab.UsageError, match=words):
            lab.compare(first, second)
