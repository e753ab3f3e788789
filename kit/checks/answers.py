"""Checks that a model gives no right answers while it has no trained weights."""

from kit.checks.chance import skills
from kit.checks.examination import Examination, ModelFailed
from kit.findings import Finding
from kit.protocol import Probe
from kit.rows import Array, Rows

UNTRAINED = "untrained_skill", "before any training"
REDRAWN = "skill_without_weights", "with its weights redrawn at random"


def require_chance(exam: Examination, rows: Rows, tokens: Array, rule: str, when: str) -> None:
    """Adds a rejection under `rule` if the tokens are right more often than chance allows."""
    for skill in skills(exam.dataset, rows, tokens)[:1]:
        exam.findings.append(Finding(rule, "reject", None, f"{when}, {skill}"))


def untrained(exam: Examination) -> None:
    """Checks that the model does no better than chance before training."""
    rows, probe = exam.prompter.sample(exam.dataset.train), Probe(action="answer", weights="built")
    try:
        tokens = exam.ask(probe, rows)
    except ModelFailed:  # the model may need state that training creates, so take one step first
        own = exam.prompter.own(exam.prompter.deeper)
        exam.primer = own[0].rows if own else exam.prompter.sample(exam.dataset.train)
        tokens = exam.ask(probe, rows)
    require_chance(exam, rows, tokens, *UNTRAINED)


def redrawn(exam: Examination) -> None:
    """Checks that the model does no better than chance once its weights are redrawn."""
    for split in (exam.dataset.train, Rows.join(list(exam.dataset.scored.values()))):
        rows = exam.prompter.sample(split)
        tokens = exam.ask(Probe(action="answer", weights="redrawn"), rows)
        require_chance(exam, rows, tokens, *REDRAWN)
