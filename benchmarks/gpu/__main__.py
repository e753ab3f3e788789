"""python -m benchmarks.gpu [CHECKOUT]. docs/gpu.md has the method and the figures."""

import json
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from time import monotonic
from typing import Annotated, Any, Literal

import typer

from benchmarks.bench import DOCS, Table, markdown, publish
from benchmarks.gpu.parts import FAILED, PARTS, Measurer, Row
from benchmarks.official import Official
from benchmarks.timing import isolate

SECONDS = 530  # for everything


class OutOfTime(BaseException):
    """Ends a part. It is no Exception, so that nothing that carries on past failures catches it."""


@contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    def ring(*_: object) -> None:
        raise OutOfTime(f"stopped after {seconds:.0f} s")

    signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, max(seconds, 0.001))
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def measure(part: Callable[[], Iterator[Row]], errors: list[str], seconds: float) -> list[Row]:
    """Returns the rows that the part made before it ended, failed or ran out of time."""
    rows: list[Row] = []
    try:
        with _time_limit(seconds):
            rows.extend(part())
    except (Exception, OutOfTime) as error:
        errors.append(f"{type(error).__name__}: {error}")
    return rows


def _table(rows: list[Row]) -> Table:
    def cell(value: object) -> str:
        if isinstance(value, int | float):
            return f"{value:,.{int(isinstance(value, float) and value < 100)}f}"
        return str(value)

    return [list(rows[0]), *([cell(value) for value in row.values()] for row in rows)]


def main(
    checkout: Annotated[
        Path | None, typer.Argument(exists=True, resolve_path=True, help="Of the official kit.")
    ] = None,
    device: Annotated[
        Literal["cuda", "cpu"], typer.Option(help="cpu runs a short form, to test this command.")
    ] = "cuda",
    only: Annotated[list[str] | None, typer.Option(help=f"Any of: {', '.join(PARTS)}.")] = None,
    output: Annotated[Path, typer.Option(help="Where to write the JSON.")] = Path("gpu.json"),
    docs: Annotated[
        Path | None,
        typer.Option(exists=True, help="The folder of gpu.md.", show_default="docs, on a GPU"),
    ] = None,
    official_python: Annotated[
        Path, typer.Option(exists=True, help="Has the official kit's requirements.")
    ] = Path(sys.executable),
) -> None:
    """Take every GPU measurement, the most important first, in under nine minutes."""
    if unknown := set(only or ()) - set(PARTS):
        raise typer.BadParameter(f"no part is called {min(unknown)}; try {', '.join(PARTS)}")
    deadline, docs = monotonic() + SECONDS, docs or (DOCS if device == "cuda" else None)
    report: dict[str, Any] = {"device": device, "python": python_version()}
    report |= {"torch": version("torch"), "parts": (parts := {})}
    with tempfile.TemporaryDirectory() as folder:
        isolate(scratch := Path(folder))
        python = str(official_python.absolute())
        official = Official(checkout, python, scratch, device) if checkout else None
        measurer = Measurer(device, scratch, official)
        for name in (name for name in PARTS if name in (only or PARTS)):
            began, measurer.errors = monotonic(), []
            seconds = min(PARTS[name], deadline - began)
            rows = measure(getattr(measurer, name), measurer.errors, seconds)
            took = round(monotonic() - began, 1)
            parts[name] = {"rows": rows, "errors": measurer.errors, "seconds": took}
            output.write_text(json.dumps(report, indent=2) + "\n")
            table = markdown(_table(rows)) if rows else ""
            print(f"\n## {name}, {took:g} s\n", table, *measurer.errors, sep="\n", flush=True)
            if docs and any(FAILED not in row.values() for row in rows):
                publish(f"gpu-{name}", _table(rows), docs)
    raise typer.Exit(any(part["errors"] for part in parts.values()))


if __name__ == "__main__":
    typer.run(main)
