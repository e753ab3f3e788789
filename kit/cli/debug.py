"""`kit debug`"""

import atexit
import gc
import linecache
import os
import sys
import traceback
from time import monotonic
from typing import TYPE_CHECKING, Annotated

import typer

from kit.cli import jobs
from kit.cli.common import console, plain, table
from kit.cli.data import Key
from kit.lab import inputs

if TYPE_CHECKING:
    from rich.console import Console

    from kit.protocol import StepProfile, TrainingUpdate

LOG_SECONDS = 2


def debug(
    file: jobs.File = "model.py",
    dataset: jobs.DatasetName = "easy",
    steps: Annotated[int, typer.Option(help="How many steps to train.")] = 100,
    seed: jobs.Seed = 74,
    settings: jobs.Set = None,
    profile: Annotated[
        bool, typer.Option("--profile", help="Show where a step's time goes, and its GPU waits.")
    ] = False,
    device: jobs.Device = "auto",
    threads: Annotated[int | None, typer.Option(help="CPU threads.")] = None,
    key: Key = None,
) -> None:
    """Train a model in this process, with no sandbox or checks, so that a debugger works."""
    import bdb

    from kit.cli.live import describe
    from kit.cli.results import show_notes, show_sampled
    from kit.lab.debugging import debug

    _, source = inputs.read_source(file)
    constants, log, logged_at = jobs.constants(source, settings), console(stderr=True), 0.0

    def show(progress: "TrainingUpdate") -> None:
        nonlocal logged_at
        if progress.step == steps or (progress.is_point and monotonic() > logged_at + LOG_SECONDS):
            log.print(describe(progress), soft_wrap=True)
            logged_at = monotonic()

    atexit.unregister(gc.freeze)  # torch's extensions would report their frozen types as leaks
    log.print(plain(f"Running {file} in this process, with no sandbox and no checks"))
    try:
        done = debug(
            file,
            dataset,
            steps=steps,
            seed=seed,
            device=device,
            threads=threads,
            constants=constants,
            profile=profile,
            key=key,
            on_progress=show,
        )
    except bdb.BdbQuit:  # `quit` in the debugger
        raise typer.Exit(1) from None
    # Raised by the file, so show the traceback, which `main` would hide.
    except (OSError, SyntaxError) as error:
        traceback.print_exception(error, file=sys.stderr)
        raise typer.Exit(1) from None
    (terminal := console()).print()
    show_sampled(terminal, done.splits)
    terminal.print(plain(f"{done.device_name}; not scored and not recorded"), style="dim")
    show_notes(terminal, done.notes)
    if done.profile:
        _show_profile(terminal, done.profile)


def _show_profile(terminal: "Console", profile: "StepProfile") -> None:
    whole = sum(profile.phases.values())
    phases = table("One eager step", "ms", "Share")
    for name, seconds in [*profile.phases.items(), ("all", whole)]:
        phases.add_row(name, f"{1000 * seconds:,.2f}", f"{seconds / whole:.0%}")
    operators = table("Operator", "ms")
    for name, seconds in profile.operators.items():
        operators.add_row(name, f"{1000 * seconds:,.2f}")
    terminal.print("", phases, "", operators)
    terminal.print("\nThe slowest of your lines, without their backward pass", style="bold")
    for file, line, seconds in profile.lines:
        _show_line(terminal, f"{1000 * seconds:8,.2f} ms", file, line)
    waits = "wait for the GPU" if profile.waits_measured else "would wait for a GPU"
    heading = (
        f"Lines that {waits}, and how often in a step" if profile.waits else f"No lines {waits}"
    )
    terminal.print(f"\n{heading}", style="bold")
    for file, line, count in profile.waits:
        _show_line(terminal, f"{count:11g}", file, line)


def _show_line(terminal: "Console", figure: str, file: str, line: int) -> None:
    place, text = file.removeprefix(os.getcwd() + os.sep), linecache.getline(file, line).strip()  # noqa: PTH109
    terminal.print(plain(f"{figure}  {place}:{line}  {text}"), no_wrap=True, overflow="ellipsis")
