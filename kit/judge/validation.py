"""Scores a sample of each split while a model trains, for `--validate`.

The trainer pauses and sends a checkpoint. A new sandbox rebuilds the model from it and answers the
sample's prompts, as evaluation does. So the trainer sees no held-out row, and nothing that
evaluation does can reach it. The training clock stops meanwhile.
"""

import math
from time import monotonic

import numpy as np

from kit.data.answers import correct_rows
from kit.data.dataset import Dataset
from kit.judge import transfer
from kit.judge.details import split_of
from kit.judge.gpu import UnusableGpuError
from kit.judge.result import GradingError, Sampled, Validation
from kit.judge.run import ActiveRun
from kit.judge.sandbox import Sandbox
from kit.protocol import Pause, Resume
from kit.rows import Array, Rows

SAMPLE_ROWS = 512


def sample(dataset: Dataset) -> dict[str, Rows]:
    """Returns a fixed sample of each scored split, of training, and of the rungs at T = 1."""
    steps = {split_of(name, 1): rungs[1] for name, rungs in dataset.ladders.items() if 1 in rungs}
    splits = dataset.scored | {"train": dataset.train} | steps
    return {name: rows.spread(SAMPLE_ROWS) for name, rows in splits.items()}


def measure(rows: Rows, logits: Array, task: str | None) -> Sampled:
    """Returns the accuracy and the answers' cross-entropy, whatever loss the model trains on."""
    mask = rows.answers.mask()
    picked = logits[mask.nonzero()[0], rows.answer_positions()[mask]].astype(np.float64)
    with np.errstate(all="ignore"):
        right = picked[np.arange(len(picked)), rows.answers.ids[mask]]
        loss = float(np.mean(np.logaddexp.reduce(picked, axis=1) - right))
    accuracy = float(correct_rows(rows, logits.argmax(-1), task).mean())
    return Sampled(accuracy=accuracy, loss=loss if math.isfinite(loss) else None)


class Validator:
    def __init__(self, run: ActiveRun) -> None:
        self.run, self.sample = run, sample(run.job.dataset)
        self.pauses, self.failed = 0, False

    def on_pause(self, trainer: Sandbox, pause: Pause) -> None:
        run, began, self.pauses = self.run, monotonic(), self.pauses + 1
        if self.pauses >= run.job.validate:
            raise GradingError("protocol", "it paused more often than it was asked to")
        left = trainer.deadline - began
        checkpoint = transfer.unscored_tensors(trainer)
        point = self._score(checkpoint, pause.step, began - run.training_began - run.paused)
        run.paused += monotonic() - began
        if point and run.job.stop_rule and (reason := run.job.stop_rule(point, pause.number)):
            raise GradingError("stopped_early", reason)
        trainer.deadline = monotonic() + left
        trainer.send(Resume())

    def finish(self, checkpoint: bytes) -> None:
        """Adds the last point, from the trained model."""
        self._score(checkpoint, self.run.result.steps, self.run.result.train_seconds)

    def _score(self, checkpoint: bytes, step: int, seconds: float) -> Validation | None:
        """Scores a checkpoint and adds a point to the curves.

        A failure ends the curves with a note, and does not fail the run.
        """
        run, info, began = self.run, self.run.job.dataset.info, monotonic()
        if self.failed:
            return None
        try:
            with run.sandbox("predict", quiet=True) as sandbox:
                run.prepare(sandbox, checkpoint)
                run.set_clock(sandbox, "eval_timeout", budget := run.job.train_seconds / 2)
                sandbox.send(run.job.start(budget), run.job.source)
                splits = {
                    name: measure(
                        rows, transfer.logits(sandbox, rows.prompts, info.vocab_size), info.task
                    )
                    for name, rows in self.sample.items()
                }
        except (GradingError, UnusableGpuError) as error:  # a GPU may allow one process at a time
            lines = error.lines if isinstance(error, GradingError) else []
            cause = GradingError("exception", str(error), lines)
            run.note_failure(f"Validation stopped at step {step:,}", cause)
            self.failed = True
            return None
        finally:
            if run.details:
                spent = run.details.seconds
                spent["validation"] = spent.get("validation", 0) + monotonic() - began
        point = Validation(step=step, seconds=round(seconds, 3), splits=splits)
        run.result.validation.append(point)
        run.listener(point)
        return point
