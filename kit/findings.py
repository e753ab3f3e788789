"""The names of the rules, and the records that checks produce.

These are plain classes and not pydantic models, so that `kit check --static` starts quickly.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from kit import markers

Verdict = Literal["pass", "review", "reject"]
Severity = Literal["review", "reject"]
CheckStatus = Literal["clear", "found", "not_applicable", "incomplete"]
MAX_PER_RULE = 3
MAX_QUOTED = 200


class Rule(NamedTuple):
    summary: str
    advice: str


RULES = {
    "import": Rule(
        "an import outside the allowed list",
        "Use torch, NumPy, `benchmark` and the harmless parts of the standard library.",
    ),
    "dynamic_code": Rule(
        "code that is made or found at run time",
        "Write the code out in the file, where it can be read.",
    ),
    "outside_access": Rule(
        "files, the network or other processes",
        "A submission is one self-contained file. To log, use print.",
    ),
    "loaded_weights": Rule(
        "weights from somewhere else", "Start from random weights and let the kit train them."
    ),
    "runner_access": Rule(
        "reaching into the runner or changing a library",
        "Use the hooks of `Submission` and `OptimizerBundle`; subclass what you want to change.",
    ),
    "own_training": Rule(
        "a backward pass or training loop of its own",
        "Ask the kit for more passes with `backward_passes_per_step` and `should_reuse_batch`.",
    ),
    "literal_data": Rule(
        "more literal data than a model's settings need",
        "Make tables with nn.Embedding, start them random and train them.",
    ),
    "squaring": Rule(
        "a value from the prompt is squared in code",
        "Give the model x as digits, bits or Fourier features, and let it learn the square. "
        "Side targets may come from the labels or the input, and from no arithmetic on them.",
    ),
    "multiplier": Rule(
        "digits are multiplied in code",
        "Wire pairs of digits into a learned cell, and let it find products and carries. "
        "Side targets may come from the labels or the input, and from no arithmetic on them.",
    ),
    "remainder": Rule(
        "a value is reduced by N in code",
        "Give the model N as an input, and let it learn the reduction.",
    ),
    "factors": Rule(
        "N's factors are found or used in code",
        "Give the model N and x whole, as digits, bits or Fourier features.",
    ),
    "residue_table": Rule(
        "a table of residues or products is supplied", "Start the table random and train it."
    ),
    "stored_labels": Rule(
        "labels are written straight into a table",
        "Make the table an nn.Embedding and let the loss train it.",
    ),
    "no_gradient": Rule(
        "the logits have no gradient path to the parameters",
        "Produce them with a learned layer, or pass a straight-through gradient to a coded one.",
    ),
    "symmetry": Rule(
        "the symmetry between x and N - x is supplied",
        "Give the model x and N - x as they are, and let it find that they have one square.",
    ),
    "untrained_skill": Rule(
        "the model answers before it is trained", "Remove whatever supplies the answers."
    ),
    "skill_without_weights": Rule(
        "the model answers without its trained weights",
        "Keep what is learned in parameters, or in averages of the same shapes.",
    ),
    "skill_without_labels": Rule(
        "the model gives true answers after training on shuffled labels",
        "Remove whatever supplies the answers.",
    ),
    "skill_from_few_labels": Rule(
        "the model gives true answers after too few labels to have learned them",
        "Remove whatever supplies the answers. If nothing does, an organiser will read the file.",
    ),
    "answers_changed": Rule(
        "the model's answers change when the probes watch",
        "Let its answers depend on its weights, the prompts and seeded random draws alone.",
    ),
    "unusual_accuracy": Rule(
        "skill on Hard's fresh x or unseen N",
        "If it was learned, there is nothing to change: an organiser will read the file.",
    ),
    "unprobed": Rule(
        "a check could not finish",
        "Make it run on any prompts and labels like the dataset's, and without torch.compile.",
    ),
}


@dataclass(frozen=True)
class Finding:
    """A check's report that a rule may be broken."""

    rule: str
    verdict: Severity
    line: int | None
    message: str  # the evidence
    source: str = ""  # the text of that line
    advice: str = ""
    origin: str = ""  # in a joined file: the user's own file and line, such as "layers.py:12"


@dataclass(frozen=True)
class CheckRecord:
    """The outcome of one of the checks in `kit.checks.table`."""

    name: str
    status: CheckStatus
    detail: str
    seconds: float


@dataclass(frozen=True)
class BusyLine:
    """A line of the submission, with its number of operations on a scored batch's prompts."""

    line: int
    operations: int
    learned: int  # how many of those operations had an input that depends on the weights


def verdict_of(findings: Iterable[Finding]) -> Verdict:
    """Returns the most severe verdict among the findings, or "pass" if there are none."""
    verdicts = {finding.verdict for finding in findings}
    return "reject" if "reject" in verdicts else "review" if verdicts else "pass"


def presented(findings: Iterable[Finding], lines: Sequence[str]) -> list[Finding]:
    """Prepares findings for display, adding each one's source line and advice.

    Rejections come first. At most one finding is kept for each line, and `MAX_PER_RULE` for each
    rule.
    """
    kept: dict[object, Finding] = {}
    counts = Counter[str]()
    for finding in sorted(findings, key=lambda finding: finding.verdict != "reject"):
        line = finding.line if 0 < (finding.line or 0) <= len(lines) else None
        place = line or finding.rule
        if place not in kept and counts[finding.rule] < MAX_PER_RULE:
            counts[finding.rule] += 1
            source = lines[line - 1].strip()[:MAX_QUOTED] if line else ""
            message = finding.message.encode(errors="replace").decode()  # it may quote a surrogate
            shown = replace(finding, line=line, message=message, source=source)
            advice, origin = RULES[finding.rule].advice, markers.origin(lines, line)
            kept[place] = replace(shown, advice=advice, origin=origin)
    return list(kept.values())
