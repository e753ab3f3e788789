"""`kit grade`"""

from dataclasses import replace
from typing import Annotated

import typer

from kit.cli import jobs
from kit.cli.common import Json, console, print_json
from kit.cli.data import Key, KeyFile, load
from kit.lab import inputs


def grade(
    file: jobs.File = "model.py",
    dataset: jobs.DatasetName = "easy",
    seconds: jobs.Seconds = None,
    steps: Annotated[
        int | None,
        typer.Option(min=1, help="Train exactly this many steps, with no clock. Repeatable."),
    ] = None,
    seed: jobs.Seed = 74,
    device: jobs.Device = "auto",
    threads: Annotated[
        int | None, typer.Option(min=1, max=256, help="CPU threads.", show_default="tuned")
    ] = None,
    no_checks: Annotated[
        bool, typer.Option("--no-checks", help="Skip the rule checks and the dry run.")
    ] = False,
    key: Key = None,
    key_file: KeyFile = None,
    reveal: Annotated[
        bool, typer.Option("--reveal", help="On Hard, show what only an organiser sees.")
    ] = False,
    json: Json = False,
) -> None:
    """Check a model against the rules, train it in a sandbox and score it."""
    from kit.cli.live import LiveView
    from kit.cli.results import show
    from kit.judge.check import check
    from kit.judge.disclosure import Viewer, disclose, shows_details
    from kit.judge.grade import grade, require_isolation
    from kit.judge.job import Job

    inputs.require_budget(seconds, steps)
    name, source = inputs.read_source(file)
    device_type, host = inputs.this_host(device)
    job = Job(
        source=source,
        dataset=load(dataset, key, key_file),
        seconds=seconds,
        steps=steps,
        seed=seed,
        device=device_type,
        threads=threads,
        no_checks=no_checks,
    )
    require_isolation(job, host)
    with LiveView(console(stderr=True), job, host) as view:
        if not no_checks:
            view.announce_check(file)
            job = replace(job, checked=check(job, host))
        view.announce_training(file, job.checked)
        viewer: Viewer = "organiser" if reveal else "submitter"
        watching = shows_details(job.dataset.tier, viewer)
        whole = grade(job, host, view.on_event) if watching else grade(job, host)
    result = disclose(whole, job.dataset.tier, viewer)
    assert result  # a submitter always gets one
    if json:
        print_json(result.model_dump(mode="json"))
    else:
        show(console(), name, result)
    raise typer.Exit(0 if result.status == "scored" else 1)
