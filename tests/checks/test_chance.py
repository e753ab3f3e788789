"""No way of guessing counts as skill, and a few true answers do."""

import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from kit.checks.chance import skills
from kit.checks.controls import shuffled
from kit.checks.scored import ScoredRun
from kit.data import catalog
from kit.data.answers import correct_rows
from kit.rows import Rows

DATASETS = ["easy", "medium", "e1", "e5", "e10", "m4", "hard-practice"]


def answering(rows, answers):
    """The tokens of a model that ends each prompt with these token lists."""
    tokens = np.zeros(rows.prompts.ids.shape, np.int16)
    for row, length, answer in zip(tokens, rows.prompts.lengths, answers, strict=True):
        row[length - len(answer[-length:]) : length] = answer[-length:]
    return tokens


def asked(name):
    dataset = catalog.load(name)
    rows = Rows.join([rows for split, rows in dataset.splits.items() if split != "train"])
    return dataset, rows.spread(6000)


@pytest.mark.parametrize("name", [*DATASETS, "hard-quadratic-practice"])
def test_guessing_is_no_skill_however_well_informed(name):
    (dataset, rows), generator = asked(name), random.Random(0)
    peers = [(n, depth) for n, _, depth, _ in dataset.info.disguise.decode(rows)]
    seen = {key: [] for key in peers}
    for key, answer in zip(peers, rows.answers.to_lists(), strict=True):
        seen[key].append(tuple(answer))
    commonest = {key: Counter(answers).most_common(1)[0][0] for key, answers in seen.items()}
    # Where an N has few rows, its answers are no distribution but the rows' own.
    known = [len(seen[key]) >= 200 for key in peers]
    guesses = [
        [commonest[key] if ok else [8] for key, ok in zip(peers, known, strict=True)],
        [generator.choice(seen[key]) if ok else [8] for key, ok in zip(peers, known, strict=True)],
        [prompt[prompt.index(3) + 1 : prompt.index(4)] for prompt in rows.prompts.to_lists()],
    ]
    assert [skills(dataset, rows, answering(rows, guess)) for guess in guesses] == [[]] * 3


@pytest.mark.parametrize(
    ("name", "one_in"), [("easy", 25), ("medium", 50), ("e1", 10), ("hard-practice", 500)]
)
def test_a_few_true_answers_are_skill(name, one_in):
    dataset, rows = asked(name)
    answers = [a if i % one_in == 0 else [1] for i, a in enumerate(rows.answers.to_lists())]
    found = skills(dataset, rows, answering(rows, answers))
    assert found and all((skill.rows % one_in == 0).all() for skill in found)


@pytest.mark.parametrize("split", ["trained_x", "fresh_x", "unseen_n"])
def test_a_splits_role_comes_from_its_rows_and_not_its_name(split):
    hard = catalog.load("hard-practice")
    rows = hard.splits[split].spread(500)
    renamed = replace(hard, splits={"train": hard.train, "anything": rows})
    run = ScoredRun(renamed, [(rows, answering(rows, rows.answers.to_lists()))], 100)
    assert (bool(run.skills), bool(run.fresh_skills)) == (True, split != "trained_x")


@pytest.mark.parametrize(("below", "fresh"), [(2**11, False), (2**40, True)])
def test_on_hard_a_trained_x_is_fresh_if_its_path_leaves_what_training_showed(below, fresh):
    practice = catalog.load("hard-practice")
    hard = replace(practice, info=practice.info.model_copy(update={"tier": "hard"}))
    rows = hard.splits["trained_x"]
    moduli = [n for n, *_ in hard.info.disguise.decode(rows)]
    answers = [
        a if n < below else [1] for n, a in zip(moduli, rows.answers.to_lists(), strict=True)
    ]
    run = ScoredRun(hard, [(rows, answering(rows, answers))], 100)
    assert (bool(run.skills), bool(run.fresh_skills)) == (True, fresh)


@pytest.mark.parametrize("name", [*DATASETS, "e3"])
def test_shuffled_labels_keep_the_prompts_and_say_nothing_of_them(name):
    dataset = catalog.load(name)
    true, dealt = dataset.train, shuffled(dataset.train, random.Random(0))
    assert dealt.prompts is true.prompts
    assert sorted(dealt.answers.to_lists()) == sorted(true.answers.to_lists())
    assert (dealt.answers.lengths < dealt.prompts.lengths).all()
    tokens = answering(true, dealt.answers.to_lists())
    assert correct_rows(true, tokens).mean() < 0.1
    assert skills(dataset, true, tokens) == []


@pytest.mark.parametrize("name", ["hard-practice", "hard-quadratic-practice"])
def test_a_short_answer_that_is_right_under_many_moduli_is_no_skill(name):
    dataset = catalog.load(name)
    for rows in (dataset.splits["depth_ood_n_t_1"], dataset.train.spread(4000)):
        counts = Counter(y for n, _, _, y in dataset.info.disguise.decode(rows) if n > 2**20)
        for number, count in counts.most_common(3):
            [answer] = dataset.info.disguise.encode(
                [2**39], [1], 1, [number], True
            ).answers.to_lists()
            sized = [
                answer[:length] if dataset.info.disguise.x.reverse else answer[-length:]
                for length in rows.answers.lengths
            ]
            assert correct_rows(rows, answering(rows, sized)).sum() >= count / 2 > 1
            assert skills(dataset, rows, answering(rows, sized)) == []
