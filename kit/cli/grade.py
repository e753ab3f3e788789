"""`kit grade` and `kit rescore`"""

from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from kit.cli import jobs
from kit.cli.common import Json, console, print_json
from kit.cli.data import Key, KeyFile, load
from kit.lab import inputs

if TYPE_CHECKING:
    from kit.lab.records import Run


def grade(
    file: jobs.File = "model.py",
    dataset: jobs.DatasetName = "easy",
    seconds: jobs.Seconds = None,
    steps: jobs.Steps = None,
    seed: jobs.Seed = 74,
    seeds: Annotated[
        int | None, typer.Option(help="Run this many seeds, from --seed up, and give their mean.")
    ] = None,
    settings: jobs.Set = None,
    label: jobs.Label = "",
    validate: jobs.Validate = None,
    start_from: Annotated[
        str | None, typer.Option("--from", metavar="RUN", help="Start from a kept run's weights.")
    ] = None,
    keep: jobs.Keep = False,
    trace: jobs.Trace = True,
    device: jobs.Device = "auto",
    threads: jobs.Threads = None,
    no_checks: jobs.NoChecks = False,
    no_sandbox: jobs.NoSandbox = False,
    check_seed: jobs.CheckSeed = None,
    key: Key = None,
    key_file: KeyFile = None,
    reveal: jobs.Reveal = False,
    json: Json = False,
) -> None:
    """Check a model against the rules, train it in a sandbox, score it and record the run."""
    inputs.require_budget(seconds, steps)
    inputs.require_whole(seeds=seeds, validate=validate)
    name, source = inputs.read_source(file)
    device_type, host = jobs.this_host(device, source, no_sandbox, warm=True)

    from kit.cli.live import LiveView
    from kit.judge.job import Job
    from kit.lab.entries import single
    from kit.lab.grading import location_of, run_here, with_constants
    from kit.lab.kept import earlier_weights
    from kit.lab.recording import Plan
    from kit.lab.trials import Trial

    constants = jobs.constants(source, settings)
    job = Job(
        source=source,
        dataset=load(dataset, key, key_file),
        seconds=seconds,
        steps=steps,
        device=device_type,
        threads=threads,
        no_checks=no_checks,
        check_seed=check_seed,
        validate=validate or 0,
        start_from=None if start_from is None else earlier_weights(single(start_from), no_sandbox),
    )
    trial = Trial(job=job, keep=keep, trace=trace, reveal=reveal)
    plan = Plan(trial=trial, file=file, place=location_of(dataset, key, key_file), label=label)
    plan = with_constants(plan, constants)
    runs, checked = [], None
    for each in [plan.with_job(seed=number) for number in range(seed, seed + (seeds or 1))]:
        each = each.with_job(checked=checked)
        title = f"{file} (seed {each.trial.job.seed})" if seeds else file
        with LiveView(console(stderr=True), each.trial.job, title) as view:
            view.announce()
            runs.append(run_here(each, host, view.on_event))
        if (checked := view.job.checked) and checked.status != "passed":
            break
    if not seeds:
        _conclude(
            runs[0], name, json, checked.notes if checked and checked.status == "passed" else []
        )

    from kit.cli.entries import show_summary
    from kit.cli.results import show
    from kit.lab.entries import summarise

    summary = summarise(runs)
    failure = next((run for run in runs if run.status != "scored"), None)
    if json:
        status = failure.status if failure else "scored"
        print_json({"status": status, **summary.model_dump(), "results": list(map(_json, runs))})
    else:
        if failure:
            show(console(), name, failure.result)
        show_summary(console(), summary, runs)
    raise typer.Exit(1 if failure else 0)


def rescore(
    run: Annotated[str, typer.Argument(help="A run that was graded with --keep.")] = "last",
    dataset: Annotated[
        str | None, typer.Option(help="A name, recipe or folder.", show_default="the run's")
    ] = None,
    settings: jobs.Set = None,
    seed: Annotated[
        int | None,
        typer.Option(help="Seeds the random draws in evaluation.", show_default="the run's"),
    ] = None,
    label: jobs.Label = "",
    trace: jobs.Trace = True,
    device: jobs.Device = "auto",
    threads: jobs.Threads = None,
    no_sandbox: jobs.NoSandbox = False,
    key: Key = None,
    key_file: KeyFile = None,
    reveal: jobs.Reveal = False,
    json: Json = False,
) -> None:
    """Score a kept checkpoint on other rows or with other constants, without training."""
    from kit.lab import entries, grading

    trained, terminal = entries.single(run), console(stderr=True)
    jobs.this_host(device, trained.source, no_sandbox)
    with terminal.status("Evaluating"):
        again = grading.rescore(
            trained,
            dataset,
            constants=jobs.constants(trained.source, settings),
            seed=seed,
            device=device,
            threads=threads,
            no_sandbox=no_sandbox,
            trace=trace,
            label=label,
            key=key,
            key_file=key_file,
            reveal=reveal,
        )
    _conclude(again, again.file, json, [])


def _json(run: "Run") -> dict[str, object]:
    return run.result.model_dump(mode="json") | {"run": run.id}


def _conclude(run: "Run", name: str, json: bool, said: list[str]) -> NoReturn:
    from kit.cli.breakdowns import show_single_steps
    from kit.cli.results import show

    if json:
        print_json(_json(run))
    else:
        show(terminal := console(), name, run.result, said)
        show_single_steps(terminal, [run])
        terminal.print(f"Recorded as run {run.id}. Its charts: kit report {run.id}", style="dim")
    raise typer.Exit(0 if run.status == "scored" else 1)
