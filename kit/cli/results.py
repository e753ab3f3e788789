"""Prints results and checks."""

from collections.abc import Mapping, Sequence

from rich.console import Console
from rich.text import Text

from kit.cli.common import plain, table
from kit.cli.findings import place, show_findings, show_verdict
from kit.judge.disclosure import RedactedResult
from kit.judge.result import Check, Error, Result, Sampled, Score

LADDERS = {"seen_n": "trained N", "unseen_n": "unseen N"}
_PHASES = {
    "source": "reading the file",
    "start": "starting the sandbox",
    "import": "importing",
    "build": "building",
    "train": "training",
    "checkpoint": "handing over the checkpoint",
    "evaluate": "evaluating",
}


def show(
    console: Console, name: str, result: Result | RedactedResult, said: Sequence[str] = ()
) -> None:
    """Prints a result, leaving out the notes in `said`, which were shown before training."""
    console.print()
    show_findings(console, name, result.findings)
    if isinstance(result.error, Error):
        _show_error(console, name, result.error)
    elif result.error:
        console.print(result.error.message, style="bold red")
    elif result.status == "rejected":
        show_verdict(console, "reject")
    elif isinstance(result, RedactedResult):
        console.print(f"Score: {result.accuracy:.2%}", style="bold green")
    else:
        _show_scores(console, result)
    if result.status == "scored" and result.verdict == "review":
        show_verdict(console, "review")
    show_notes(
        console,
        [] if isinstance(result, RedactedResult) else [n for n in result.notes if n not in said],
    )


def show_check(console: Console, name: str, check: Check) -> None:
    console.print()
    show_findings(console, name, check.findings)
    if check.error:
        _show_error(console, name, check.error)
    if check.status == "passed" and (projection := check.projection):
        allowed = f"of the {projection.eval_budget_seconds:,g} s allowed"
        console.print(plain(f"Projected on {check.dataset} ({check.device_name}):"))
        console.print(f"  {check.parameters:,} parameters")
        console.print(f"  about {float(f'{projection.steps:.2g}'):,.0f} training steps")
        console.print(
            f"  about {max(0.1, projection.eval_seconds):,.1f} s of evaluation, {allowed}"
        )
        show_notes(console, check.notes)
    if check.verdict:
        show_verdict(console, check.verdict)


def show_notes(console: Console, notes: list[str]) -> None:
    for note in notes:
        console.print(Text.assemble(("Note: ", "yellow"), plain(note)))


def loss_text(loss: float | None) -> str:
    return "-" if loss is None else f"{loss:.3f}" if loss < 100 else f"{loss:.0e}"


def show_sampled(console: Console, splits: Mapping[str, Sampled]) -> None:
    rows = table("Sample of", "Accuracy", "Loss")
    for name, sampled in splits.items():
        rows.add_row(plain(name), f"{sampled.accuracy:.2%}", loss_text(sampled.loss))
    console.print(rows)


def _show_error(console: Console, name: str, error: Error) -> None:
    console.print(f"Failed while {_PHASES[error.phase]} [{error.code}]", style="bold red")
    for frame in error.traceback:
        console.print(f"  {place(name, frame.line, frame.origin)}", style="cyan", soft_wrap=True)
        console.print(plain(f"    {frame.source}"), soft_wrap=True)
    for line in plain(error.message).split("\n"):
        console.print(f"  {line}", soft_wrap=True)


def interval(ends: tuple[float, float]) -> str:
    return f"{100 * ends[0]:.2f} to {ends[1]:.2%}"


def _cells(score: Score) -> list[str]:
    counts = f"{score.correct:,} / {score.total:,}"
    return [f"{score.accuracy:.2%}", counts, interval(score.interval), f"{score.constant:.2%}"]


def _show_scores(console: Console, result: Result) -> None:
    assert result.interval
    splits = table("Split", "Accuracy", "Correct", "95% interval", "Constant")
    for name, score in result.splits.items():
        splits.add_row(plain(name), *_cells(score))
    total = [f"{result.accuracy:.2%}", "", interval(result.interval), f"{result.constant:.2%}"]
    splits.add_row("Score (mean)", *total, style="bold green")
    if result.train:
        splits.add_row("training rows", *_cells(result.train), style="dim")
    console.print(splits)

    if result.ladders:
        depths = sorted({depth for ladder in result.ladders.values() for depth in ladder.rungs})
        ladders = table("Ladder, %", *(f"T={depth}" for depth in depths), "Certified")
        for name, ladder in result.ladders.items():
            rungs = (ladder.rungs.get(depth) for depth in depths)
            cells = [f"{1000 * r.correct // r.total / 10:.1f}" if r else "-" for r in rungs]
            certified = f"T={ladder.certified}" if ladder.certified else "none"
            ladders.add_row(LADDERS[name], *cells, certified)
        console.print()
        console.print(ladders)

    console.print(
        f"\n{result.steps:,} steps in {result.train_seconds:.1f} s, final loss "
        f"{result.final_loss:.4g}, {result.parameters:,} parameters, seed {result.seed}"
    )
    checks = "skipped" if result.no_checks else result.verdict
    setting = f"{result.device_name}; isolation: {result.isolation}; rule checks: {checks}"
    console.print(setting, style="dim")
