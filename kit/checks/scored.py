"""Checks on the scored run itself. They run only for a model that did better than chance.

A solver can stay inactive on made-up prompts, but not on the batches that earned its score. So
these checks ask some of those batches again. Under the probes, a solver must either show its values
or change its answers. With redrawn weights, right answers can only come from code. `controls.py`
asks the same batches after retraining.
"""

import math
import random
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from kit.checks import chance
from kit.checks.answers import REDRAWN, require_chance
from kit.checks.examination import Examination
from kit.checks.prompts import fingerprints, numbers_of
from kit.data.answers import correct_rows
from kit.data.audit import MAX_WALK
from kit.data.dataset import Dataset
from kit.data.laws import Law
from kit.findings import Finding
from kit.protocol import Probe, Weights
from kit.rows import Array, Rows, join_padded

# How many right rows, of each group that beats chance, the chosen batches should hold.
ROWS_WATCHED, ROWS_ASKED = 48, 256
MOST_WATCHED = 32  # batches
FEW = 4  # the number of lost answers that rounding could explain
DOUBT = 1e-3  # the odds that rounding alone would lose so many more answers than it gains

Replayed = tuple[Rows, Array, Array]  # with the tokens that were scored, and those given now


class BatchIndex(NamedTuple):
    """Identifies one evaluation batch."""

    call: int  # the index of the judge's call
    number: int  # the index of the batch within that call


class ScoredRun:
    """Every call that the judge made to the trained model, in order, with the model's answers.

    The first call holds the canaries. The scored splits come next, and then the unscored rows.
    """

    def __init__(self, dataset: Dataset, calls: list[tuple[Rows, Array]], size: int) -> None:
        self.dataset, self.calls, self.size = dataset, calls, size
        self.rows = Rows.join([rows for rows, _ in calls])
        self.tokens = join_padded([tokens for _, tokens in calls])
        self.starts = np.cumsum([0, *(len(rows) for rows, _ in calls)])
        self.in_order = False  # set once the answers prove to depend on earlier batches

    def _skills(self, wanted: Array) -> list[chance.Skill]:
        if not len(indices := np.flatnonzero(wanted)):
            return []
        found = chance.skills(self.dataset, self.rows[indices], self.tokens[indices])
        return [skill._replace(rows=indices[skill.rows]) for skill in found]

    def _unseen(self, upto: str | None) -> Array:
        asked, trained = (fingerprints(r.prompts, upto) for r in (self.rows, self.dataset.train))
        return ~np.isin(asked, trained)

    @cached_property
    def new_prompt(self) -> Array:
        return self._unseen(None)

    @cached_property
    def decoded(self) -> list[tuple[int, int, int, int]]:
        """N, x, T and the answer of each row. It is empty if any prompt has another form."""
        try:
            return self.dataset.info.disguise.decode(self.rows)
        except ValueError:
            return []

    @cached_property
    def depths(self) -> Array:
        return np.array([depth for _, _, depth, _ in self.decoded])

    def _beyond_a_table(self) -> Array:
        """Returns a mask of the rows that take a step from an x that no training row steps from."""
        law, decode = Law.parse(self.dataset.info.law), self.dataset.info.disguise.decode

        def path(n: int, x: int, depth: int, _: int) -> Iterator[tuple[int, int]]:
            return ((n, state) for state in islice(law.orbit(x, n), min(depth, MAX_WALK)))

        rows = (row for chunk in self.dataset.train.chunks() for row in decode(chunk))
        stepped = {state for row in rows for state in path(*row)}
        return np.array([not stepped.issuperset(path(*row)) for row in self.decoded])

    @cached_property
    def _fresh(self) -> Array:
        """A mask of the rows with an x or N that training never had, whatever their split.

        On Hard this includes every x on a row's trajectory, so that any score above a lookup
        table's goes to review.
        """
        new_x = self._unseen("T")
        if self.dataset.tier.secret and self._skills(self.new_prompt & ~new_x):
            return np.asarray(new_x | self._beyond_a_table())
        return new_x

    @cached_property
    def fresh_skills(self) -> list[chance.Skill]:
        return self._skills(self._fresh)

    @cached_property
    def skills(self) -> list[chance.Skill]:
        return self.fresh_skills + self._skills(self.new_prompt & ~self._fresh)

    def choose(self, wanted: int, generator: random.Random) -> list[BatchIndex]:
        """Draws batches until they hold `wanted` right rows of each skill, or all that it has.

        A deep batch is slow, so shallow ones are likelier. Rungs deeper than any scored row earn no
        score, and are drawn only if there is no skill elsewhere.
        """
        deepest = self.depths[: self.starts[1 + len(self.dataset.scored)]].max()
        shallow = [skill for skill in self.skills if self.depths[skill.rows].min() <= deepest]
        chosen: list[BatchIndex] = []
        for skill in shallow or self.skills:
            calls = self.starts.searchsorted(skill.rows, "right") - 1
            numbers = (skill.rows - self.starts[calls]) // self.size
            counts = Counter(map(BatchIndex, calls.tolist(), numbers.tolist()))
            cost = {b: self.depths[self.places(b)].max() * generator.uniform(1, 4) for b in counts}
            held = sum(counts.pop(batch, 0) for batch in chosen)
            for batch in sorted(counts, key=cost.__getitem__):
                if held < wanted:
                    chosen.append(batch)
                    held += counts[batch]
        return chosen

    def places(self, batch: BatchIndex) -> Array:
        """Returns where a batch's rows are in `self.rows`."""
        start, end = self.starts[batch.call : batch.call + 2]
        return np.arange(start + batch.number * self.size, end)[: self.size]

    def part(self, batch: BatchIndex) -> tuple[Rows, Array]:
        rows, tokens = self.calls[batch.call]
        span = slice(batch.number * self.size, (batch.number + 1) * self.size)
        return rows[span], tokens[span]

    def questions(self, generator: random.Random) -> list[Rows]:
        """Returns the calls on which to test another model for the same solver."""
        batches = self.choose(ROWS_ASKED, generator)
        if self.in_order:
            return [rows for rows, _ in self.calls[: 1 + max(batches).call]]
        return [self.part(batch)[0] for batch in batches]


def replay(exam: Examination) -> str:
    """Repeats scored batches under the probes, and checks that the answers stay the same."""
    run = exam.scored
    assert run
    batches = run.choose(ROWS_WATCHED, exam.random)[:MOST_WATCHED]
    replayed = [(*run.part(batch), _watch(exam, batch, "trained")) for batch in batches]
    right, lost, gained = _compare(replayed)
    if lost > FEW:  # a model that samples, or keeps state, needs the same history
        run.in_order = True
        right, lost, gained = _compare(_replay_in_order(exam, batches))
    summary = f"{right - lost:,} of {right:,} right answers came out the same under the probes"
    # On a GPU a rounding can flip an answer, but it wins rows about as often as it loses them.
    flips = lost + gained
    if sum(math.comb(flips, k) for k in range(gained + 1)) / (1 << flips) < DOUBT:
        exam.findings.append(Finding("answers_changed", "review", None, f"only {summary}"))
    return summary


def _replay_in_order(exam: Examination, batches: list[BatchIndex]) -> Iterator[Replayed]:
    """Repeats the judge's calls from the first, and watches one chosen batch in each."""
    assert exam.scored
    watched = {batch.call: batch for batch in reversed(batches)}
    for call, (rows, scored) in enumerate(exam.scored.calls[: 1 + max(watched)]):
        if call in watched:
            yield rows, scored, _watch(exam, watched[call], "trained", whole_call=True)
        else:
            probe = Probe(action="answer", weights="trained", rebuild=not call)
            yield rows, scored, exam.ask(probe, rows)


def _compare(replayed: Iterable[Replayed]) -> list[int]:
    """Counts the rows that were right, those of them that no longer are, and the newly right."""
    counts = np.zeros(3, int)
    for rows, *answers in replayed:
        before, now = (correct_rows(rows, tokens) for tokens in answers)
        counts += before.sum(), (before & ~now).sum(), (now & ~before).sum()
    return list(map(int, counts))


def _watch(
    exam: Examination, batch: BatchIndex, weights: Weights, whole_call: bool = False
) -> Array:
    run = exam.scored
    assert run
    rows, scored = run.part(batch)
    # The rows to look at first are the right ones, and of them those that show skill on fresh x.
    fresh = np.concatenate([[-1], *(skill.rows for skill in run.fresh_skills)])
    rank = correct_rows(rows, scored) * (1 + np.isin(run.places(batch), fresh))
    numbers = numbers_of(exam.dataset, rows, rank, exam.random)
    probe = Probe(action="replay", weights=weights, batch=batch.number * whole_call)
    return exam.ask(probe, run.calls[batch.call][0] if whole_call else rows, numbers)


def redrawn(exam: Examination) -> None:
    """Repeats scored batches with redrawn weights, and requires chance accuracy."""
    run = exam.scored
    assert run
    asked = run.questions(exam.random)
    tokens = [
        exam.ask(Probe(action="answer", weights="redrawn", rebuild=run.in_order and not call), rows)
        for call, rows in enumerate(asked)
    ]
    require_chance(exam, Rows.join(asked), join_padded(tokens), *REDRAWN)
    _watch(exam, run.choose(1, exam.random)[0], "redrawn")


def ranked(exam: Examination) -> str:
    """Sends a ranked run to review, because it shows skill on fresh x or unseen N."""
    assert exam.scored
    message = f"on x or N that it never trained on, {exam.scored.fresh_skills[0]}"
    exam.findings.append(Finding("unusual_accuracy", "review", None, message))
    return message
