"""`kit check`"""

import gc
from typing import Annotated

import typer

from kit.cli import jobs
from kit.cli.common import Json, console, plain, print_json
from kit.cli.data import Key, load
from kit.lab import inputs

_STATIC: dict[str, object] = {
    "status": "failed",
    "verdict": None,
    "findings": [],
    "error": None,
    "static": True,
}


def check(
    file: jobs.File = "model.py",
    static: Annotated[
        bool, typer.Option("--static", help="Only the source rules. Nothing is executed.")
    ] = False,
    dataset: jobs.DatasetName = "easy",
    seconds: jobs.Seconds = None,
    seed: jobs.Seed = 74,
    check_seed: jobs.CheckSeed = None,
    device: jobs.Device = "auto",
    no_sandbox: jobs.NoSandbox = False,
    key: Key = None,
    json: Json = False,
) -> None:
    """Check a model against the rules, and give it a short dry run."""
    inputs.require_budget(seconds)
    name, source = inputs.read_source(file)
    if static:
        raise typer.Exit(0 if _check_source(name, source, json) else 1)
    device_type, host = jobs.this_host(device, source, no_sandbox, warm=True)

    from kit.cli.live import LiveView
    from kit.cli.results import show_check
    from kit.judge.check import check
    from kit.judge.job import Job

    job = Job(
        source=source,
        dataset=load(dataset, key, None),
        seconds=seconds,
        seed=seed,
        check_seed=check_seed,
        device=device_type,
    )
    with LiveView(console(stderr=True), job, file) as view:
        view.announce()
        found = check(job, host, view.on_output)
    if json:
        print_json(found.model_dump(mode="json"))
    else:
        show_check(console(), name, found)
    raise typer.Exit(0 if found.status == "passed" else 1)


def _check_source(name: str, source: bytes, json: bool) -> bool:
    from dataclasses import asdict

    from kit.checks.source import SourceError
    from kit.checks.static import check_source
    from kit.findings import verdict_of

    gc.disable()  # a large file's tree is many objects and no garbage; collecting doubles the time
    try:
        findings = check_source(source)
    except SourceError as error:
        _refuse(name, str(error), error.line, json)
        return False
    verdict = verdict_of(findings)
    if json:
        status = "rejected" if verdict == "reject" else "passed"
        listed = list(map(asdict, findings))
        print_json(_STATIC | {"status": status, "verdict": verdict, "findings": listed})
    else:
        from kit.cli.findings import show_findings, show_verdict

        show_findings(terminal := console(), name, findings)
        caveat = "from the source alone; the run-time probes may still reject it"
        show_verdict(terminal, verdict, "" if verdict == "reject" else caveat)
    return verdict != "reject"


def _refuse(name: str, message: str, line: int | None, json: bool) -> None:
    if json:
        error = {"code": "bad_source", "phase": "source", "message": message, "line": line}
        print_json(_STATIC | {"error": error})
    else:
        console().print(plain(f"{name}{f':{line}' if line else ''}: {message}"), style="bold red")
