"""`kit runs` and `kit report`"""

import ast
import json as jsonlib
import sys
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import typer

from kit.cli import jobs
from kit.cli.common import Json, console, listing, plain, print_json
from kit.errors import UsageError
from kit.lab import inputs, ledger

SHOWN = 20
_NAMING = "Ids such as 7 or 3-5,9, a label, or `last`."

app = typer.Typer(invoke_without_command=True)
One = Annotated[str, typer.Argument(help="An id, a label, or `last`.")]
Several = Annotated[str, typer.Argument(help=_NAMING)]


@app.callback()
def runs(
    context: typer.Context,
    label: Annotated[str | None, typer.Option(help="Only runs with this label.")] = None,
    file: Annotated[str | None, typer.Option(help="Only runs of this file, as typed.")] = None,
    sha256: Annotated[str | None, typer.Option(help="The start of the source's hash.")] = None,
    dataset: Annotated[str | None, typer.Option(help="Only runs on this dataset.")] = None,
    seed: Annotated[int | None, typer.Option(min=0, max=2**32, help="Only this seed.")] = None,
    status: Annotated[
        ledger.Status | None,
        typer.Option(
            case_sensitive=False, metavar="WORD", help="scored, rejected, failed or unfinished."
        ),
    ] = None,
    sweep: Annotated[str | None, typer.Option(help="The start of a sweep's id.")] = None,
    best: Annotated[
        bool, typer.Option("--best", help="Sort by accuracy, not newest first.")
    ] = False,
    limit: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=10**9,
            help="At most this many.",
            show_default=f"{SHOWN} in a table, all in CSV or JSON",
        ),
    ] = None,
    csv: Annotated[bool, typer.Option("--csv", help="Print CSV on stdout.")] = False,
    json: Json = False,
) -> None:
    """List, show, compare and export the runs made on this machine."""
    if context.invoked_subcommand:
        if any(value not in (None, False) for value in context.params.values()):
            raise UsageError(f"the options of `kit runs {context.invoked_subcommand}` go after it")
        return
    if csv and json:
        raise UsageError("give --csv or --json, not both")
    filters = {"label": label, "file": file, "sha256": sha256, "dataset": dataset, "seed": seed}
    filters |= {"status": status, "sweep": sweep}
    most = limit or (None if csv or json else SHOWN + 1)
    rows = ledger.listing(order="best" if best else "newest", limit=most, **filters)
    if json:  # one run on each line, since indenting takes five times as long
        print("[" + ",\n".join(jsonlib.dumps(_for_json(row)) for row in rows) + "]")
    elif csv:
        from kit.pages.sheets import to_csv

        cells = ((row | {"constants": _changes(row)}).values() for row in rows)
        sys.stdout.buffer.write(to_csv(ledger.columns(), cells))
    else:
        filtered = any(value is not None for value in filters.values())
        none = "No run matches." if filtered else "No runs yet. `kit grade` records one."
        (terminal := console()).print(listing(list(map(_cells, rows[: limit or SHOWN])), none))
        if not limit and rows[SHOWN:]:
            terminal.print("There are more: see --limit.", style="dim")


@app.command()
def show(run: One = "last", json: Json = False) -> None:
    """Show a run: what was run, where, and its result."""
    from kit.cli import results
    from kit.cli.breakdowns import show_single_steps
    from kit.lab.entries import single

    found = single(run)
    [row] = ledger.listing(id=found.id)
    result = None if found.status == "unfinished" else found.result
    if json:
        more = {"machine": found.setting.machine, "times": found.times}
        curve = [point._asdict() for point in found.curve]
        metrics = {name: [p._asdict() for p in points] for name, points in found.metrics.items()}
        whole = result and result.model_dump(mode="json")
        return print_json(
            _for_json(row) | more | {"curve": curve, "metrics": metrics, "result": whole}
        )
    facts = row | {"constants": _changes(row), "checkpoint": found.checkpoint}
    terminal = console()
    for name, value in (facts | found.setting.machine).items():
        if value not in (None, "") and name not in ("accuracy", "verdict", "error"):
            terminal.print(plain(f"{name:<13}{value}"), soft_wrap=True)
    if result:
        results.show(terminal, found.file, result)
        show_single_steps(terminal, [found])


@app.command()
def compare(first: Several, second: Several, json: Json = False) -> None:
    """Say whether two entries differ by more than the noise, on the same rows and seeds."""
    from kit.cli.entries import show_comparison
    from kit.lab.entries import compare

    comparison = compare(first, second)
    if json:
        return print_json(comparison.model_dump(mode="json"))
    show_comparison(console(), comparison)


@app.command()
def source(
    run: One = "last",
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The file to write.", show_default="stdout"),
    ] = None,
) -> None:
    """Print or save the exact file that a run used."""
    from kit.lab.entries import single

    found = single(run)
    if output:
        inputs.require_safe_to_write(output)
        output.write_bytes(found.source)
        print(plain(f"Wrote the source of run {found.id} to {output}"))
    elif sys.stdout.isatty():
        print(plain(found.source.decode(errors="replace")), end="")
    else:
        sys.stdout.buffer.write(found.source)


@app.command()
def export(
    runs: Several = "last",
    tensorboard: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Write the curves, for TensorBoard or W&B."),
    ] = None,
    weights: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a kept model, as safetensors.")
    ] = None,
    no_sandbox: jobs.NoSandbox = False,
) -> None:
    """Write runs' curves for TensorBoard, or a kept model's weights under their own names."""
    from kit import lab
    from kit.lab.entries import single

    if not (tensorboard or weights):
        raise UsageError("give --tensorboard FOLDER or --weights FILE")
    if weights:
        jobs.this_host("cpu", (run := single(runs)).source, no_sandbox)
        lab.export_weights(run, weights, no_sandbox=no_sandbox)
        print(plain(f"Wrote the weights of run {run.id} to {weights}"))
    if tensorboard:
        count = len(lab.export_tensorboard(runs, tensorboard))
        wrote = f"Wrote {count} run{'s' * (count > 1)}"
        print(plain(f"{wrote}. Next: tensorboard --logdir {tensorboard}"))


def report(
    runs: Annotated[list[str] | None, typer.Argument(help=_NAMING, show_default="last")] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="The HTML file to write.", show_default="report-ID.html"
        ),
    ] = None,
    png: Annotated[Path | None, typer.Option(help="A folder to save each chart in.")] = None,
    json: Json = False,
) -> None:
    """Write one HTML page of charts for a run, or for a comparison of several."""
    from pydantic_core import to_jsonable_python

    from kit.lab.reports import report

    made = report(*runs or [], output=output, png=png)
    if json:
        return print_json(to_jsonable_python(made))
    print(
        plain(f"Wrote {made.page}" + (f", and {len(made.pictures)} charts in {png}" if png else ""))
    )


def _changes(row: dict[str, Any]) -> str:
    return " ".join(f"{name}={text}" for name, text in row["constants"].items())


def _cells(row: dict[str, Any]) -> dict[str, object]:
    kept = f" from run {row['parent']}" if row["parent"] else " (kept)" if row["checkpoint"] else ""
    kept += f" (from run {row['started_from']})" if row["started_from"] else ""
    scored = row["status"] == "scored"
    return {
        "id": row["id"],
        "UTC": row["started"][5:16].replace("T", " "),
        "run": f"{row['label'] or row['file']} {_changes(row)}".rstrip() + kept,
        "dataset": row["dataset"],
        "budget": f"{row['steps']:,} steps" if row["steps"] else f"{row['seconds']:g} s",
        "seed": row["seed"],
        "accuracy": f"{row['accuracy']:.2%}" if scored else row["error"] or row["status"],
    }


def _for_json(row: dict[str, Any]) -> dict[str, Any]:
    return row | {"constants": {name: _value(text) for name, text in row["constants"].items()}}


@cache
def _value(text: str) -> object:
    """Converts a constant for JSON. A value that JSON cannot hold, such as a set, stays as text."""
    try:
        return jsonlib.loads(jsonlib.dumps(ast.literal_eval(text), allow_nan=False))
    except (TypeError, ValueError):
        return text
