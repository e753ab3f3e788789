"""Writes runs' curves as TensorBoard event files, which Weights & Biases also reads."""

import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from kit.errors import UsageError, needs_extra
from kit.judge.result import Result
from kit.lab.entries import Choice, chosen
from kit.lab.records import Run

_SUFFIX = ".kit"


def export_tensorboard(runs: Choice, folder: str | Path) -> list[Path]:
    """Writes each run into its own subfolder, and returns those folders.

    Exporting a run again replaces its events.
    """
    with needs_extra("research"):
        from tensorboardX import SummaryWriter

    if not (found := [run for run in chosen(runs) if run.curve and run.setting.public_info]):
        raise UsageError("those runs have no curves: they did not train, or trained on secret data")
    written = []
    for run in found:
        name = re.sub(r"[^\w.=-]+", "_", run.name)[:60]
        written.append(path := Path(folder, f"{run.id}-{name}").absolute())
        for earlier in path.glob(f"events.out.tfevents.*{_SUFFIX}"):
            earlier.unlink()
        began = datetime.fromisoformat(run.started).timestamp()
        with SummaryWriter(str(path), filename_suffix=_SUFFIX) as writer:
            for tag, step, seconds, value in _scalars(run):
                writer.add_scalar(tag, value, step, began + seconds)
    return written


def _scalars(run: Run) -> Iterator[tuple[str, int, float, float]]:
    yield from (("train/loss", *point) for point in run.curve)
    for name, points in run.metrics.items():
        yield from ((f"metrics/{name}", *point) for point in points)
    for point in run.validation:
        for split, sampled in point.splits.items():
            for figure, value in sampled:
                if value is not None:
                    yield f"validation_{figure}/{split}", point.step, point.seconds, value
    if isinstance(result := run.result, Result) and result.accuracy is not None:
        scores = {"mean": result.accuracy} | {n: s.accuracy for n, s in result.splits.items()}
        yield from (
            (f"score/{n}", result.steps, result.train_seconds, a) for n, a in scores.items()
        )
