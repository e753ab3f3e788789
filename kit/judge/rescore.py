"""Scores a kept checkpoint again: on other rows, with other constants or under another seed.

There is no clock and there are no rule checks, and the result says both.
"""

from collections.abc import Callable
from dataclasses import dataclass

from kit.data.answers import best_constant
from kit.data.dataset import Info
from kit.errors import UsageError
from kit.judge.details import RunDetails
from kit.judge.grade import require_isolation
from kit.judge.job import Job
from kit.judge.launch import Host
from kit.judge.result import GradingError, Result
from kit.judge.run import ActiveRun
from kit.judge.sandbox import Event, Sandbox
from kit.protocol import Adapt, Ask, Fit, Setup, Start
from kit.rows import Rows

_SPEC = ("vocab_size", "max_seq_len")


@dataclass(frozen=True, kw_only=True)
class SavedCheckpoint:
    """A checkpoint, with the source, dataset and result of the run that trained it."""

    checkpoint: bytes
    source: bytes
    info: Info
    result: Result
    changed: list[str]  # the constants in which the job's source differs


def rescore(
    job: Job,
    saved: SavedCheckpoint,
    host: Host,
    on_event: Callable[[Event], None],
    details: RunDetails,
) -> Result:
    """Scores a saved checkpoint on the job's dataset.

    Raises UsageError if the checkpoint does not fit the job, or if this machine cannot run it.
    """
    require_isolation(job, host)
    run, trained = _Rescoring(job, host, on_event, details, saved), saved.result
    result = run.result
    result.steps, result.final_loss = trained.steps, trained.final_loss
    result.parameters, result.train_seconds = trained.parameters, trained.train_seconds
    result.no_checks, result.budget_seconds, result.started_from = True, None, trained.started_from
    if result.started_from:
        run.note(f"Its training started from the weights of run {result.started_from}.")
    try:
        run.read()
        run.score()
        result.status = "scored"
    except GradingError as error:
        result.error = run.explain(error)
        result.drop_scores()
    return result


class _Rescoring(ActiveRun):
    def __init__(
        self,
        job: Job,
        host: Host,
        on_event: Callable[[Event], None],
        details: RunDetails,
        saved: SavedCheckpoint,
    ) -> None:
        super().__init__(job, host, on_event, details)
        self.saved, self.clocked = saved, False

    def setup(self) -> Setup:
        """Returns the spec that the model trained under, enlarged if the new prompts need it."""
        infos = self.saved.info, self.job.dataset.info
        spec = {name: max(getattr(info, name) for info in infos) for name in _SPEC}
        return super().setup().model_copy(update=spec)

    def score(self) -> None:
        saved = self.saved
        trained = {name: getattr(saved.info, name) for name in _SPEC} | {"seed": saved.result.seed}
        with self.sandbox("predict") as sandbox:
            constant = best_constant(self.job.dataset.scored.values())
            self.prepare(sandbox, saved.checkpoint)
            self.phase, seconds = "evaluate", self.job.train_seconds / 2
            self.evaluation_began = self.set_clock(sandbox, "eval_timeout", seconds)
            start = Start(seconds=seconds, exact_steps=None, max_steps=None, adapt=True)
            sandbox.send(start, self.job.source)
            adapt = Adapt(trained=self.setup().model_copy(update=trained), changed=saved.changed)
            sandbox.send(adapt, saved.source)
            self.require_fit(sandbox)
            self.evaluate(sandbox, constant)

    def after_answers(self, sandbox: Sandbox, asked: dict[str, Rows]) -> None:
        sandbox.send(Ask(want="fit"))
        self.require_fit(sandbox)
        super().after_answers(sandbox, asked)

    def require_fit(self, sandbox: Sandbox) -> None:
        """Raises UsageError if the runner says that the checkpoint cannot be scored as asked."""
        if obstacle := sandbox.receive(Fit)[0].obstacle:
            setup, info = self.setup(), self.saved.info
            grown = [
                f"{n} {getattr(setup, n)}" for n in _SPEC if getattr(setup, n) > getattr(info, n)
            ]
            changes = ", ".join([f"another {name}" for name in self.saved.changed] + grown)
            raise UsageError(f"the checkpoint cannot be scored with {changes}: {obstacle}")
