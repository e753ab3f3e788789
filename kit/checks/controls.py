"""Retrains the file on labels from which the step cannot be learned, and tests its answers.

After training on shuffled labels, a solver that outputs its own answers is still right. A solver
that only feeds a learned layer is not, because that layer needs true labels. Two other signs reveal
that kind: it needs very few true labels, and it gives the same answer for all x that have the same
square, whatever their labels were.
"""

import math
import random
from collections import Counter

import numpy as np

from kit.checks.answers import require_chance
from kit.checks.chance import FALSE_ALARMS, skills, surprise
from kit.checks.examination import DoesNotApply, Examination, ModelFailed
from kit.checks.prompts import field_start, fingerprints
from kit.data.answers import correct_rows
from kit.data.dataset import Dataset
from kit.findings import Finding
from kit.protocol import Probe
from kit.rows import Array, Rows, Tokens, join_padded

MIN_SHUFFLED = 32  # rows of one N. Fewer would leave a row's own answer too easy to find
FEW_ROWS = 64
ROWS_READ = 8192
ROWS_RELATED = 1024
TIED_SHARE = 0.04  # of the rows. Features with the period of one prime of N may tie a few

Label = tuple[int, ...]


def shuffled_labels(exam: Examination) -> str:
    """Runs the control: trains briefly on shuffled labels, and requires chance accuracy."""
    assert exam.scored and exam.sandboxes
    asked, relabelled = (
        exam.scored.questions(exam.random),
        shuffled(exam.dataset.train, exam.random),
    )
    related = _at_trained_depths(exam)
    calls = [part.prompts for part in [*asked, related] if len(part)]
    steps, answers = exam.sandboxes.retrain(relabelled, calls)
    rows, tokens = Rows.join(asked), join_padded(answers[: len(asked)])
    if len(related) and (
        message := copied_from_other_roots(exam.dataset, relabelled, related, answers[-1])
    ):
        exam.findings.append(Finding("squaring", "review", None, message))
    when = f"after {steps:,} steps on shuffled labels"
    require_chance(exam, rows, tokens, "skill_without_labels", when)
    return f"{when}, it gets {correct_rows(rows, tokens).sum():,} of {len(rows):,} right"


def _at_trained_depths(exam: Examination) -> Rows:
    """Returns some evaluated prompts that training lacks, at depths that it has."""
    assert exam.scored
    wanted = exam.scored.new_prompt & np.isin(exam.scored.depths, exam.prompter.depths)
    return exam.prompter.sample(exam.scored.rows[wanted], ROWS_RELATED)


def copied_from_other_roots(
    dataset: Dataset, relabelled: Rows, rows: Rows, tokens: Array
) -> str | None:
    """Returns a message if the model copies shuffled labels between x with the same true answer.

    Nothing in those labels ties such x together, so the code must have. N − x is left out, since
    cosines of x / N tie it to x.
    """
    decode = dataset.info.disguise.decode
    asked, given = decode(rows), Tokens(tokens, rows.prompts.lengths).to_lists()
    roots: dict[object, list[tuple[int, Label]]] = {(n, t, y): [] for n, _, t, y in asked}
    for chunk, part in zip(dataset.train.chunks(), relabelled.chunks(), strict=True):
        for (n, x, t, y), label in zip(decode(chunk), part.answers.to_lists(), strict=True):
            roots.get((n, t, y), []).append((x, tuple(label)))
    # One row for each answer, with the labels that it could copy.
    offered = {
        (n, t, y): (answer, labels)
        for (n, x, t, y), answer in zip(asked, given, strict=True)
        if (labels := {label for other, label in roots[n, t, y] if other not in (x, n - x)})
    }
    sizes = Counter(key[:2] for key in offered)
    counts = Counter((key[:2], label) for key, (_, labels) in offered.items() for label in labels)
    hits, expected = 0, 1.0
    for key, (answer, labels) in offered.items():
        tails = {tuple(answer[start:]) for start in range(len(answer))}
        hits += (hit := bool(tails & labels))
        others = sum(counts[key[:2], tail] for tail in tails) - hit
        expected += min(1, others / max(1, sizes[key[:2]] - 1))
    if hits < TIED_SHARE * len(offered) or surprise(hits, expected) < -math.log(FALSE_ALARMS):
        return None
    return (
        f"after training on shuffled labels, it answers {hits} of {len(offered)} new prompts with "
        "the label of another x that has the same square, so its code ties those together"
    )


def shuffled(rows: Rows, generator: random.Random) -> Rows:
    """Shuffles the answers among the rows of each N, so that they carry no information on x.

    Rare moduli are pooled with the others of their length.
    """
    moduli = fingerprints(rows.prompts, "X")
    _, groups, counts = np.unique(moduli, return_inverse=True, return_counts=True)
    groups = np.where(counts[groups] < MIN_SHUFFLED, -field_start(rows.prompts, "X"), groups)
    noise = np.random.default_rng(generator.getrandbits(64)).random(len(rows))
    donors = np.empty(len(rows), int)
    donors[np.argsort(groups, kind="stable")] = np.lexsort((noise, groups))
    return Rows(rows.prompts, rows.answers[donors])


def few_labels(exam: Examination) -> str:
    """Trains on a few rows at the deepest trained T, and tests the model at other depths.

    Those rows cannot show what a single step is.

    A learner could still answer at multiples of that T, or where it was shown the same answer.
    So only the other rows count.
    """
    assert exam.scored
    decode, depth = exam.dataset.info.disguise.decode, exam.prompter.depths[-1]
    sample = exam.prompter.sample(exam.dataset.train, ROWS_READ)
    few = sample[np.flatnonzero([t == depth for _, _, t, _ in decode(sample)])[:FEW_ROWS]]
    shown, asked = {(n, y) for n, _, _, y in decode(few)}, exam.scored.questions(exam.random)
    rows = Rows.join(asked)
    telling = np.flatnonzero(
        [t % max(1, depth) and (n, y) not in shown for n, _, t, y in decode(rows)]
    )
    if not (len(telling) and len(few)):
        raise DoesNotApply(f"every T that it was asked at is a multiple of {depth}")
    count = min(len(exam.dataset.train), max(len(few), exam.batch_sizes[0]))
    repeated = few[np.arange(count) % len(few)]
    try:
        exam.ask(Probe(action="train", weights="built", rebuild=True), repeated)
        tokens = join_padded([exam.ask(Probe(action="answer", weights="built"), r) for r in asked])
    except ModelFailed as error:  # a curriculum may well need shallow rows
        raise DoesNotApply(f"the model does not train on deep rows alone ({error})") from None
    rows, tokens, when = (
        rows[telling],
        tokens[telling],
        f"after training on {len(few)} rows at T = {depth}",
    )
    for skill in skills(exam.dataset, rows, tokens)[:1]:
        exam.findings.append(
            Finding("skill_from_few_labels", "review", None, f"{when}, at other T {skill}")
        )
    return f"{when}, it gets {correct_rows(rows, tokens).sum():,} of {len(rows):,} right at other T"
