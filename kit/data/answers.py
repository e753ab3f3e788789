"""Decides which predictions are right, and scores the best constant answer."""

from collections import Counter, defaultdict
from collections.abc import Collection

import numpy as np

from kit.data.encoding import to_texts
from kit.data.tasks import TASKS
from kit.rows import Array, Rows, Tokens

_ROWS_FOR_CONSTANT = 20_000


def answers_given(rows: Rows, predicted: Array) -> Tokens:
    """Returns the predicted answers, given a predicted token for each position of the prompt."""
    given = np.take_along_axis(predicted, rows.answer_positions(), axis=1)
    return Tokens(given * rows.answers.mask(), rows.answers.lengths)


def correct_rows(rows: Rows, predicted: Array, task: str | None = None) -> Array:
    """Returns a mask of the right rows, given a predicted token for each position of the prompt."""
    given = answers_given(rows, predicted)
    if task and TASKS[task].many_answers:
        columns = rows.prompts, rows.answers, given
        return np.fromiter(map(TASKS[task].judge, *map(to_texts, columns)), bool)
    return np.asarray(((given.ids == rows.answers.ids) | ~given.mask()).all(axis=1))


def constant_accuracy(rows: Rows, answer: list[int], task: str | None = None) -> float:
    """Returns the accuracy of a model that ends every prompt with `answer`."""
    from_end = rows.prompts.lengths[:, None] - 1 - np.arange(rows.prompts.width)
    predicted = np.take(np.array([*reversed(answer), -1], np.int16), from_end, mode="clip")
    return float(correct_rows(rows, predicted, task).mean())


def best_constant(splits: Collection[Rows]) -> list[int]:
    """Returns the single answer that scores best on these splits.

    Answers are read from the end, so it is also right for a row whose answer is a suffix of it.
    """
    shares: defaultdict[tuple[int, ...], float] = defaultdict(float)
    for rows in splits:
        sample = rows.spread(_ROWS_FOR_CONSTANT)
        for answer, count in Counter(map(tuple, sample.answers.to_lists())).items():
            shares[answer] += count / len(sample)
    lengths = {len(answer) for answer in shares}

    def total(answer: tuple[int, ...]) -> float:
        return sum(shares.get(answer[-length:], 0) for length in lengths if length <= len(answer))

    return list(max(shares, key=total))


def commonest(answers: Tokens) -> list[int]:
    """Returns the most frequent answer."""
    keyed = np.column_stack([answers.lengths, answers.ids])
    packed = np.ascontiguousarray(keyed).view(f"V{keyed.shape[1] * keyed.itemsize}").ravel()
    _, first, counts = np.unique(packed, return_index=True, return_counts=True)
    return answers[first[[counts.argmax()]]].to_lists()[0]
