"""The tasks other than the recurrence."""

import itertools
from collections import defaultdict

import numpy as np
import pytest
from helpers import SANDBOXED, entry, run
from reference import load_text

from kit.data import catalog
from kit.data.answers import correct_rows
from kit.data.encoding import to_texts
from kit.data.tasks import TASKS, Task
from kit.errors import UsageError

ANS, EOS, ZERO = 5, 6, 7


def text(symbols):
    return "".join(map(str, symbols))


def binary(symbols):
    return int(text(symbols), 2)


RIGHT = {
    "parity": lambda y, a: y == [a.count(1) % 2],
    "copy": lambda y, a: y == a,
    "addition": lambda y, a, b: binary(y) == binary(a) + binary(b) and len(y) == len(a) + 1,
    "binary-sum": lambda y, a: binary(y[::-1]) == a.count(1),
    "multiplication": lambda y, a, b: binary(y[::-1]) == binary(a) * binary(b) and len(a) <= 2,
    "unique-set": lambda y, a: y == sorted(set(a), key=a.index),
    "multiply": lambda y, a, b: int(text(y)) == int(text(a)) * int(text(b)),
    "reduce": lambda y, n, x: int(text(y)) == int(text(x)) % int(text(n)),
}


def fields(tokens):
    groups = itertools.groupby(tokens, lambda token: token >= ZERO)
    return [[token - ZERO for token in group] for is_symbol, group in groups if is_symbol]


def pairs(rows):
    return list(zip(rows.prompts.to_lists(), rows.answers.to_lists(), strict=True))


@pytest.mark.parametrize("task", RIGHT)
def test_answers_are_right_and_the_prompt_does_not_give_their_length(task):
    dataset, lengths = catalog.load(task), defaultdict(set)
    for rows in dataset.splits.values():
        for prompt, answer in pairs(rows.spread(1000)):
            assert RIGHT[task](*fields(answer), *fields(prompt))
            assert len(answer) < len(prompt) <= dataset.info.max_seq_len
            assert max(prompt + answer) < dataset.info.vocab_size
            lengths[tuple(map(len, fields(prompt)))].add((len(prompt), len(answer)))
    assert {len(shapes) for shapes in lengths.values()} == {1}


@pytest.mark.parametrize("task", TASKS)
def test_scored_prompts_are_distinct_and_never_trained(task):
    dataset = catalog.load(task)
    scored = [bytes(p) for rows in dataset.scored.values() for p in rows.prompts.to_lists()]
    assert len(set(scored)) == len(scored) >= 500
    assert set(scored).isdisjoint(map(bytes, dataset.train.prompts.to_lists()))


def test_any_valid_completion_of_a_board_is_right():
    dataset = catalog.load("queens")
    boards = np.unique(dataset.train.answers.ids, axis=0)
    assert len(boards) == 92
    for board in boards:
        r, c = np.nonzero(board.reshape(8, 8) - ZERO)
        assert [len(set(line)) for line in (r, c, r + c, r - c)] == [8] * 4
    rows = dataset.splits["test"].spread(50)
    right = 0
    for board in boards:
        predicted = np.tile([0, *board], (len(rows), 1))
        keeps_the_clues = (rows.prompts.ids[:, 1:] <= board).all(axis=1)
        assert correct_rows(rows, predicted, "queens").tolist() == keeps_the_clues.tolist()
        right += keeps_the_clues.sum()
    assert right > len(rows)
    assert not correct_rows(rows, rows.prompts.ids, "queens").any()
    assert not correct_rows(rows, np.full(rows.prompts.ids.shape, ZERO + 1), "queens").any()


def test_the_judge_asks_the_task():
    """The entry always gives the first board that fits, which is not always the stored one."""
    boards = np.unique(catalog.load("queens").train.answers.ids, axis=0).tolist()
    source = entry(f"""
import torch
from base import Model, submit
BOARDS = torch.tensor([[1, *board] for board in {boards}])

class Entry(Model):
    def forward(self, input_ids, attention_mask):
        first = (input_ids[:, None] <= BOARDS).all(-1).byte().argmax(1)
        return torch.eye(17)[BOARDS[first]] + 0 * self.weight.sum(), None

SUBMISSION = submit(Entry)
""")
    result = run(source, SANDBOXED, "queens", steps=1)
    assert (result.accuracy, result.ladders) == (1, {})


@pytest.mark.parametrize(
    ("task", "size", "reason"),
    [("parity", 3, "too few problems"), ("queens", 8, "1 to 7"), ("sudoku", 1, "task must be")],
)
def test_an_impossible_task_recipe_is_refused(task, size, reason, tmp_path):
    splits = "".join(f"splits.{s} = {{ sizes = {size}, rows = 9 }}\n" for s in ("train", "test"))
    with pytest.raises(UsageError, match=reason):
        load_text(tmp_path, f"task = '{task}'\n{splits}")


@pytest.mark.parametrize(
    ("row", "reason"), [(("1-2=$$", "-1"), "vocabulary"), (("1", "1"), "as long")]
)
def test_a_faulty_plug_in_is_caught(row, reason, tmp_path, monkeypatch):
    class Faulty(Task):
        def sample(self, size, below):
            return None

        def encode(self, problem):
            return row

    monkeypatch.setitem(TASKS, "faulty", Faulty())
    splits = "".join(f"splits.{s} = {{ sizes = 1, rows = 1 }}\n" for s in ("train", "test"))
    with pytest.raises(UsageError, match=reason):
        load_text(tmp_path, f"task = 'faulty'\n{splits}")


@pytest.mark.parametrize("task", ["multiply", "reduce"])
def test_the_halves_of_a_step_take_hards_disguise(task, tmp_path):
    recipe = f'task = "{task}"\nsplits.train = {{ sizes = [2, 3], rows = 50 }}\n'
    recipe += "splits.test = { sizes = [4], rows = 50 }\n"
    plain = load_text(tmp_path, recipe)
    for key in ("a", "b", None):
        disguised = load_text(tmp_path, f"disguise = true\n{recipe}", key=key)
        styles = disguised.info.disguise
        assert styles == catalog.load("hard-mini", key=key or "public").info.disguise
        for name, rows in disguised.splits.items():
            for prompt, answer in zip(to_texts(rows.prompts), to_texts(rows.answers), strict=True):
                first, second = prompt[1:].split("X")
                [a] = (styles.n if task == "reduce" else styles.x).read([first])
                b, given = styles.x.read([second, answer])
                assert given == (b % a if task == "reduce" else a * b)
            assert (rows.answers.lengths == plain.splits[name].answers.lengths).all()
    with pytest.raises(UsageError, match="only multiply and reduce"):
        load_text(tmp_path, 'extends = "parity"\ndisguise = true')
