"""Rules about what a model answers. The judge scores these itself, from outside the sandbox."""

import math
from dataclasses import replace

import numpy as np

from kit.checks.findings import Finding
from kit.data.answers import best_constant, constant_accuracy, correct_rows
from kit.data.dataset import Dataset
from kit.data.encoding import ALPHABET, Disguise
from kit.judge.prompts import ROWS_READ, Prompter
from kit.judge.result import Result, Score
from kit.judge.score import wilson
from kit.rows import Array, Rows

SIGMAS = 4  # thousands of honest entries each take several of these tests
MARGIN = 0.05
# How far above a constant, periods aside, no known learner gets.
# A small x needs no reduction, and some x of a ladder are states that training passed through, so
# ladders allow more than the fresh splits.
UNSEEN_MARGIN = 0.2
MAX_PERIODIC_MODULUS = 2**14
_ARITHMETIC = ("squaring", "multiplier", "factors", "residue_table")
_SPLITS = {"fresh_x": "x that training never reached", "unseen_n": "moduli it never trained on"}
_LADDERS = {"seen_n": ("held-out x", 0.5), "unseen_n": (_SPLITS["unseen_n"], UNSEEN_MARGIN)}


def skill(dataset: Dataset, rows: Rows, predicted: Array, margin: float = MARGIN) -> str | None:
    """The evidence, if the answers beat a constant and an echo of x put together."""
    task = dataset.info.task
    correct = int(correct_rows(rows, predicted, task).sum())
    chance = constant_accuracy(rows, best_constant([rows]), task) + (0 if task else _echo(rows))
    if wilson(correct, len(rows), SIGMAS)[0] <= chance + margin:
        return None
    return f"it gets {correct} of {len(rows)} right, where chance is at most {chance:.0%}"


def _echo(rows: Rows) -> float:
    """The share of rows whose answer is the end of x."""
    prompts = rows.prompts
    gap = prompts.lengths - (prompts.ids == ALPHABET.index("T")).argmax(1)
    earlier = (np.arange(prompts.width) - gap[:, None]).clip(0)
    return float(correct_rows(rows, np.take_along_axis(prompts.ids, earlier, 1)).mean())


def periodic(prompter: Prompter, rows: Rows) -> float:
    """The most that a learner of periods, such as the baseline `harmonic`, could score on the rows.

    Where N is small, it can learn the step modulo each prime of a trained N, and guesses the rest.
    """
    plain = Disguise()
    if prompter.dataset.info.disguise != plain or not prompter.moduli:
        return 0
    try:
        asked = [n for n, *_ in plain.decode(rows.spread(ROWS_READ))]
    except ValueError:  # a folder may hold any kind of prompt
        return 0
    learned = math.lcm(*(n for n in prompter.moduli if 0 < n <= MAX_PERIODIC_MODULUS))
    small = (n for n in asked if 0 < n <= MAX_PERIODIC_MODULUS)
    return sum(2 / max(2, n // math.gcd(n, learned) - 1) for n in small) / len(asked)


def unusual(prompter: Prompter, result: Result) -> tuple[list[Finding], Rows | None]:
    """Accuracy that no learner reaches, and the first split where only periods would explain it."""
    findings: list[Finding] = []
    dataset, explained = prompter.dataset, None
    if dataset.info.task:
        return findings, explained
    tests: list[tuple[Score | None, Rows, str, float]] = [
        (result.splits[name], dataset.splits[name], what, MARGIN)
        for name, what in _SPLITS.items()
        if name in result.splits
    ]
    for name, ladder in result.ladders.items():
        if rows := dataset.ladders[name].get(1):  # deeper rungs have few distinct answers
            tests.append((ladder.rungs[1], rows, *_LADDERS[name]))
    for score, rows, what, margin in tests:
        excess = score.interval[0] - score.constant - margin if score else 0
        if not score or excess <= 0:
            continue
        if excess <= periodic(prompter, rows):
            explained = explained or rows
        else:
            message = f"it gets {score.correct:,} of {score.total:,} right on {what}"
            findings.append(Finding("unusual_accuracy", "review", None, message))
    return findings, explained


def corroborated(findings: list[Finding]) -> list[Finding]:
    """Arithmetic that was only suspected is proved by accuracy that no learner reaches."""
    if all(finding.rule != "unusual_accuracy" for finding in findings):
        return findings
    return [
        replace(finding, verdict="reject") if finding.rule in _ARITHMETIC else finding
        for finding in findings
    ]
