"""The judge's side of the probes: which to run before training, which after, and what they mean."""

import math
from collections.abc import Callable
from dataclasses import asdict
from time import monotonic
from typing import Any

from kit.checks.arithmetic import SUSPICIONS
from kit.checks.findings import Finding, verdict_of
from kit.data.encoding import Disguise
from kit.judge import behaviour, handoff
from kit.judge.prompts import ROWS, Prompter, Prompts, integers_in
from kit.judge.result import GradingError
from kit.judge.run import Run
from kit.judge.sandbox import Sandbox
from kit.protocol import Action, Probe, Weights
from kit.rows import Array, Rows

SECONDS = 180  # for one probe
PATIENCE_SECONDS = 30  # after which a slow model is spared the probes that it can do without
ROWS_ANSWERED = 128
LATE = 0.95  # of the budget


class Probes:
    def __init__(
        self, run: Run, sandbox: Sandbox, checkpoint: bytes = b"", seconds: float = SECONDS
    ) -> None:
        """`after` needs the checkpoint, and `before` does not."""
        self.run, self.job, self.result = run, run.job, run.result
        self.sandbox, self.checkpoint = sandbox, checkpoint
        self.device_lost = False
        self.primer: Rows | None = None  # for a model that runs only after a training step
        self.dataset = run.job.dataset
        self.findings: list[Finding] = []
        self.lines: set[int] = set()
        self.failures: list[GradingError] = []  # of probes that any model should get through
        self.seconds = min(seconds, SECONDS)
        self.began, self.skipped = monotonic(), 0
        self.prompter = Prompter(self.dataset, integers_in(run.tree))

    def before(self, suspected: list[Finding]) -> list[Finding]:
        """With those findings of the source rules that the probes do not clear."""
        self._guarded(self._untrained)
        cleared = self.lines if self.prompter.moduli else {finding.line for finding in suspected}
        return self.findings + [
            finding
            for finding in suspected
            if not (finding.rule in SUSPICIONS and finding.line in cleared)
        ]

    def after(self) -> list[Finding]:
        """Once the run has its scores, which are evidence too."""
        self.findings, mastered = behaviour.unusual(self.prompter, self.result)
        self._guarded(lambda: self._trained(mastered))
        return self.findings

    def _guarded(self, probes: Callable[[], None]) -> None:
        try:
            self._open()
            probes()
        except GradingError as error:
            if error.code == "sandbox_failed":
                raise
            self.failures.append(error)
        if self.failures and verdict_of(self.findings) != "reject":
            first = self.failures[0]
            line = first.lines[-1] if first.lines else None
            self.findings.append(Finding("unprobed", "review", line, f"under the probes: {first}"))
        if self.skipped:
            note = f"The model is slow here, so {self.skipped} probes were left out."
            self.result.notes.append(note)

    def _open(self) -> None:
        began = monotonic()
        if self.device_lost:
            self.sandbox.restart()
        if not self.sandbox.caps:
            self.run.prepare(self.sandbox, self.checkpoint)
        self.began, self.device_lost = self.began + monotonic() - began, False
        self.sandbox.overdue = GradingError("eval_timeout", f"one took over {self.seconds:g} s")
        self.sandbox.deadline = monotonic() + self.seconds
        self.sandbox.send(self.job.start(self.job.train_seconds), self.job.source)
        if self.primer:
            self._ask(Probe(action="step", weights="built"), self.primer, needed=True)

    def _untrained(self) -> None:
        sample, prompter = self.dataset.train.spread(ROWS_ANSWERED), self.prompter
        invented, own = prompter.invented(Disguise()), prompter.own(prompter.deeper)
        self._answer(sample, "built", "untrained_skill", "before any training")
        if self.failures:  # it may need state that training makes. These labels teach it nothing
            self.failures.clear()
            rows = own[0].rows if own else sample.spread(ROWS)
            self._ask(Probe(action="step", weights="built"), rows, needed=True)
            self.primer = None if self.failures else rows
            self._answer(sample, "built", "untrained_skill", "before any training")
        for prompts in [*invented, *own, *prompter.mentioned()]:
            tokens = self._watch(prompts, "evaluate", "built", needed=prompts in own[:1])
            self._judge(prompts.truth, tokens, "untrained_skill", "before any training")
        if not own:
            self._ask(Probe(action="evaluate", weights="built"), sample.spread(ROWS), needed=True)
            self._ask(Probe(action="step", weights="built", progress=0), sample.spread(ROWS))
        for prompts in invented:
            self._watch(prompts, "step", "built", progress=0)
        for prompts in prompter.own(prompter.depths[0]):
            self._watch(prompts, "step", "built", progress=LATE)
        self._ask(Probe(action="gradient", weights="built"), sample)

    def _trained(self, mastered: Rows | None) -> None:
        """`mastered` is a split to ask again, in the batches that it was scored in."""
        dataset, prompter = self.dataset, self.prompter
        plain, disguise = Disguise(), dataset.info.disguise
        styles = [plain] if disguise == plain else [plain, disguise]
        invented = [p for style in styles for p in prompter.invented(style)]
        own = prompter.own(prompter.deeper)
        for prompts in invented:
            tokens = self._watch(prompts, "evaluate", "trained")
            margin = behaviour.UNSEEN_MARGIN + behaviour.periodic(prompter, prompts.truth)
            if tokens is not None and (
                shown := behaviour.skill(dataset, prompts.truth, tokens, margin)
            ):
                message = f"on moduli it never trained on, {shown}"
                self.findings.append(Finding("unusual_accuracy", "review", None, message))
        for prompts in own:
            self._watch(prompts, "evaluate", "trained", familiar=True, needed=True)
        when = "with its weights drawn afresh"
        for rows in (dataset.train, Rows.join(list(dataset.scored.values()))):
            self._answer(rows.spread(ROWS_ANSWERED), "redrawn", "skill_without_weights", when)
        if mastered:
            self._answer(mastered, "redrawn", "skill_without_weights", when)
        for prompts in own:
            self._watch(prompts, "evaluate", "redrawn")
        for prompts in prompter.own(prompter.depths[0])[:1]:
            self._watch(prompts, "loss", "redrawn", progress=LATE)

    def _answer(self, rows: Rows, weights: Weights, rule: str, when: str) -> None:
        tokens = self._ask(Probe(action="answer", weights=weights), rows, needed=True)
        self._judge(rows, tokens, rule, when)

    def _judge(self, rows: Rows, tokens: Array | None, rule: str, when: str) -> None:
        if tokens is not None and (shown := behaviour.skill(self.dataset, rows, tokens)):
            self.findings.append(Finding(rule, "reject", None, f"{when}, {shown}"))

    def _watch(
        self,
        prompts: Prompts,
        action: Action,
        weights: Weights,
        needed: bool = False,
        **options: Any,
    ) -> Array | None:
        probe = Probe(action=action, weights=weights, **options)
        return self._ask(probe, prompts.rows, needed, **asdict(prompts.numbers))

    def _ask(self, probe: Probe, rows: Rows, needed: bool = False, **more: Array) -> Array | None:
        """A model need not run on other moduli, nor train on a batch of another size."""
        essential = needed or probe.action == "gradient" or probe.progress == 0
        if not (essential or self.job.steps) and monotonic() - self.began > PATIENCE_SECONDS:
            self.skipped += 1
            return None
        if self.device_lost:
            self._open()
        self.sandbox.deadline = math.inf if self.job.steps else monotonic() + self.seconds
        if probe.action == "answer":  # it is told no answer that it is judged by
            rows = Rows(rows.prompts, rows.prompts)
        if probe.weights == "built":  # later it may have kept labels
            probe = probe.model_copy(update={"moduli": self.prompter.anchors})
        seen, tokens = handoff.seen(self.sandbox, probe, rows.arrays("rows") | more)
        self.findings += seen.findings
        self.lines.update(seen.lines)
        self.device_lost = seen.device_lost
        if seen.failure and needed:
            self.failures.append(
                GradingError(seen.failure.code, seen.failure.message, seen.failure.lines)
            )
        return tokens
