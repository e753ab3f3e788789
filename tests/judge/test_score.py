import random

import numpy as np
import pytest

from kit.data import answers
from kit.judge import score
from kit.judge.result import Score
from kit.rows import Rows, Tokens


def random_rows(rng, count):
    prompts = [[1] * rng.randint(4, 7) for _ in range(count)]
    labels = [[rng.randint(0, 2) for _ in range(rng.randint(1, 3))] for _ in range(count)]
    return Rows(Tokens.from_lists(prompts), Tokens.from_lists(labels))


def scored(correct, total):
    interval = score.wilson(correct, total)
    return Score(
        correct=correct, total=total, accuracy=correct / total, interval=interval, constant=0
    )


@pytest.mark.parametrize("seed", range(10))
def test_a_row_is_right_when_its_last_positions_hold_the_answer(seed):
    rows = random_rows(random.Random(seed), 200)
    predicted = np.random.default_rng(seed).integers(0, 3, rows.prompts.ids.shape)
    given = Tokens(predicted, rows.prompts.lengths).to_lists()
    expected = [g[-len(a) :] == a for g, a in zip(given, rows.answers.to_lists(), strict=True)]
    assert answers.correct_rows(rows, predicted).tolist() == expected


@pytest.mark.parametrize("seed", range(10))
def test_no_answer_beats_the_best_constant(seed):
    rng = random.Random(seed)
    splits = [random_rows(rng, 20), random_rows(rng, 70)]

    def total(constant):
        labels = [rows.answers.to_lists() for rows in splits]
        return sum(np.mean([constant[-len(a) :] == a for a in split]) for split in labels)

    best = answers.best_constant(splits)
    assert total(best) == pytest.approx(max(total(a) for s in splits for a in s.answers.to_lists()))
    reported = [score.score(rows, rows.prompts.ids, best).constant for rows in splits]
    assert sum(reported) == pytest.approx(total(best))


@pytest.mark.parametrize(("correct", "total"), [(0, 20), (1, 29), (81, 263), (500, 500)])
def test_wilson_bounds_are_where_the_score_test_rejects(correct, total):
    low, high = score.wilson(correct, total)
    assert 0 <= low <= correct / total <= high <= 1
    for bound in {low, high} - {0, 1}:
        z = abs(correct / total - bound) / (bound * (1 - bound) / total) ** 0.5
        assert z == pytest.approx(1.96, abs=1e-3)


@pytest.mark.parametrize("truth", [(0.02, 0.1), (0.5, 0.9), (0.0, 0.97)])
def test_the_means_interval_covers_the_truth(truth):
    draws = np.random.default_rng(0).binomial([150, 100], truth, (1000, 2)).tolist()
    intervals = [score.mean_interval([scored(a, 150), scored(b, 100)]) for a, b in draws]
    assert 0.92 < np.mean([low <= np.mean(truth) <= high for low, high in intervals]) < 0.995


def test_certified_depth_is_an_unbroken_run_from_one():
    perfect, flawed = scored(5, 5), scored(4, 5)
    assert score.ladder({1: perfect, 2: perfect, 4: flawed, 8: perfect}).certified == 2
    assert score.ladder({1: flawed, 2: perfect}).certified is None
    assert score.ladder({2: perfect}).certified is None
