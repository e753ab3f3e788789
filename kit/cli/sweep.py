"""`kit sweep`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kit.cli import jobs
from kit.cli.common import Json, console, plain, print_json
from kit.cli.data import Key, KeyFile
from kit.lab import inputs

if TYPE_CHECKING:
    from kit.lab.records import Run


def sweep(
    file: jobs.File = "model.py",
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="NAME=A,B",
            help="Values for a constant, or a range LOW..HIGH. Repeatable.",
        ),
    ] = None,
    trials: Annotated[
        int | None, typer.Option(help="Search with Optuna, and try this many settings.")
    ] = None,
    objective: Annotated[
        str, typer.Option(help="score, SPLIT, loss, loss:SPLIT, min:METRIC or max:METRIC.")
    ] = "score",
    validate: jobs.Validate = None,
    dataset: Annotated[
        list[str] | None,
        typer.Option(help="A name, recipe or folder. Repeatable.", show_default="easy"),
    ] = None,
    seeds: Annotated[int, typer.Option(help="How many seeds, from --seed up.")] = 1,
    seed: jobs.Seed = 74,
    seconds: jobs.Seconds = None,
    steps: jobs.Steps = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="Where to write the winning file.", show_default="FILE-best.py"
        ),
    ] = None,
    at_once: Annotated[
        int | None,
        typer.Option(
            "--jobs",
            help="How many trials to run at once. With --steps they can share a GPU.",
            show_default="one for each GPU, or one",
        ),
    ] = None,
    ray: jobs.Ray = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Run finished trials again.")] = False,
    label: jobs.Label = "",
    keep: jobs.Keep = False,
    trace: jobs.Trace = False,
    device: jobs.Device = "auto",
    threads: jobs.Threads = None,
    no_checks: jobs.NoChecks = False,
    no_sandbox: jobs.NoSandbox = False,
    key: Key = None,
    key_file: KeyFile = None,
    reveal: jobs.Reveal = False,
    json: Json = False,
) -> None:
    """Grade a file over constants, datasets and seeds, and write the winner. Repeat to resume."""
    from rich import progress

    from kit.cli.entries import outcome, show_sweep
    from kit.lab.sweeps import sweep

    name, source = inputs.read_source(file)
    terminal = console(stderr=True)
    if not ray:
        jobs.this_host(device, source, no_sandbox)
    bar = progress.Progress(
        *(progress.BarColumn(20), progress.MofNCompleteColumn(), progress.TimeElapsedColumn()),
        console=terminal,
        refresh_per_second=1,
        transient=True,
        disable=not terminal.is_terminal,
    )
    task = bar.add_task("", total=None)

    def show(done: int, total: int, run: "Run | None") -> None:
        said = f"Sweeping {file}: {'up to ' * bool(trials)}{total:,} trials" + (
            f", {done:,} already done" if done else ""
        )
        if run:
            what = f"{run.name} on {run.dataset}, seed {run.seed}"
            said = f"[{done}/{total}] run {run.id}, {what}: {outcome(run)}"
        terminal.print(plain(said), soft_wrap=True)
        bar.update(task, completed=done, total=total)

    with bar:
        swept = sweep(
            file,
            jobs.grid(source, settings),
            trials=trials,
            objective=objective,
            validate=validate,
            datasets=dataset or "easy",
            seeds=seeds,
            seed=seed,
            seconds=seconds,
            steps=steps,
            device=device,
            jobs=at_once,
            ray=ray,
            threads=threads,
            no_checks=no_checks,
            no_sandbox=no_sandbox,
            keep=keep,
            trace=trace,
            label=label,
            fresh=fresh,
            output=output or Path(file).with_name(f"{Path(file).stem}-best.py"),
            key=key,
            key_file=key_file,
            reveal=reveal,
            on_trial=show,
        )
    if json:
        print_json(swept.model_dump(mode="json"))
    else:
        show_sweep(console(), name, swept)
    raise typer.Exit(0 if swept.winner else 1)
