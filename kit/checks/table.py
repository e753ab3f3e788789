"""Every check, with its stage, the rules that it enforces and what it needs.

A check is `clear` only if it ran to its end. One that applies but could not finish gives the file
the verdict `review`. No check is left out to save time.
"""

from collections.abc import Callable
from time import monotonic
from typing import Literal, NamedTuple

from kit.checks import activations, answers, controls, scored
from kit.checks.examination import DoesNotApply, Examination, Incomplete
from kit.checks.static import check_tree
from kit.checks.static.arithmetic import SUSPICIONS
from kit.findings import CheckRecord, CheckStatus, Finding, verdict_of

Stage = Literal["source", "untrained", "trained"]
Need = Callable[[Examination], str | None]  # says why a check does not apply, if it does not


class CheckSpec(NamedTuple):
    """One row of the table of checks."""

    name: str
    rules: tuple[str, ...]
    run: Callable[[Examination], str | None]  # may return a sentence on what it saw
    needs: tuple[Need, ...] = ()


def recurrence(exam: Examination) -> str | None:
    readable = exam.prompter.moduli and (not exam.scored or exam.scored.decoded)
    return None if readable else "the dataset's prompts are not of N, x and T"


def skill(exam: Examination) -> str | None:
    return None if exam.scored and exam.scored.skills else "the model scores no better than chance"


def fresh_skill(exam: Examination) -> str | None:
    if exam.scored and exam.scored.fresh_skills:
        return None
    return "on x and N that it never trained on, the model is no better than chance"


def undecided(exam: Examination) -> str | None:
    return "the file is already rejected" if verdict_of(exam.findings) == "reject" else None


def ranked(exam: Examination) -> str | None:
    return None if exam.dataset.tier.secret else "the dataset is not ranked"


def _source(exam: Examination) -> None:
    exam.findings += check_tree(exam.tree)


_CONDUCT = ("dynamic_code", "outside_access", "loaded_weights", "runner_access", "own_training")
_ARITHMETIC = ("squaring", "multiplier", "remainder", "factors", "residue_table", "symmetry")
_SOURCE = ("import", "literal_data", *_CONDUCT, *_ARITHMETIC[:3])
_WATCHED = (*_ARITHMETIC, *_CONDUCT, "stored_labels")
_REDRAWN = ("skill_without_weights",)
_CONTROLLED = ("skill_without_labels", "squaring")
_SKILL = (recurrence, skill)
_FRESH_SKILL = (*_SKILL, fresh_skill, undecided)

# By stage, in the order in which they run. The control is last, as it ends the probes' sandbox.
CHECKS: dict[Stage, list[CheckSpec]] = {
    "source": [CheckSpec("source", _SOURCE, _source)],
    "untrained": [
        CheckSpec("untrained_answers", ("untrained_skill",), answers.untrained),
        CheckSpec(
            "untrained_other_moduli", _WATCHED, activations.untrained_elsewhere, (recurrence,)
        ),
        CheckSpec("untrained_evaluation", _WATCHED, activations.untrained_evaluation),
        CheckSpec("untrained_training", _WATCHED, activations.untrained_training),
        CheckSpec("gradient", ("no_gradient",), activations.gradient),
    ],
    "trained": [
        CheckSpec("replay", (*_WATCHED, "answers_changed"), scored.replay, _SKILL),
        CheckSpec("trained_other_moduli", _WATCHED, activations.trained_elsewhere, (recurrence,)),
        CheckSpec("trained_evaluation", _WATCHED, activations.trained_evaluation),
        CheckSpec("redrawn_replay", (*_WATCHED, *_REDRAWN), scored.redrawn, _SKILL),
        CheckSpec("redrawn_answers", _REDRAWN, answers.redrawn),
        CheckSpec("redrawn_activations", _WATCHED, activations.redrawn),
        CheckSpec(
            "ranked_skill", ("unusual_accuracy",), scored.ranked, (ranked, *_SKILL, fresh_skill)
        ),
        CheckSpec("few_labels", ("skill_from_few_labels",), controls.few_labels, _FRESH_SKILL),
        CheckSpec("control", _CONTROLLED, controls.shuffled_labels, (*_SKILL, undecided)),
    ],
}


def run_stage(exam: Examination, stage: Stage) -> None:
    """Runs a stage's checks, and leaves their findings and records in the examination."""
    suspected, unfinished = len(exam.findings), []
    for entry in CHECKS[stage]:
        began, known = monotonic(), len(exam.findings)
        status: CheckStatus
        try:
            for need in entry.needs:
                if reason := need(exam):
                    raise DoesNotApply(reason)
            status, detail = "clear", entry.run(exam) or ""
        except DoesNotApply as reason:
            status, detail = "not_applicable", str(reason)
        except Incomplete as error:
            status, detail = "incomplete", str(error)
            message = f"the check {entry.name} could not finish: {error}"
            unfinished.append(Finding("unprobed", "review", error.line, message))
        status = "found" if exam.findings[known:] else status
        exam.records.append(CheckRecord(entry.name, status, detail, round(monotonic() - began, 2)))
    exam.findings[:suspected] = [f for f in exam.findings[:suspected] if not _cleared(exam, f)]
    if verdict_of(exam.findings) != "reject":
        exam.findings += unfinished[:1]


def _cleared(exam: Examination, finding: Finding) -> bool:
    """Returns whether the finding is a suspicion from the source that the probes have cleared."""
    seen = finding.line in exam.lines or not exam.prompter.moduli
    return finding.rule in SUSPICIONS and seen
