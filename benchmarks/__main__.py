"""python -m benchmarks [CHECKOUT] [--only PART]... docs/speed.md has the method and the figures."""

import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Annotated

import typer

from benchmarks import cases, contest, extremes, load, share, starts, training, workbench
from benchmarks.bench import markdown, publish
from benchmarks.official import Official
from benchmarks.server_setup import postgres
from benchmarks.timing import SIZES, Rows, Scene, compare, isolate


class Part(StrEnum):
    starts = "starts"
    memory = "memory"
    workbench = "workbench"
    routes = "routes"
    contest = "contest"
    sources = "sources"
    datasets = "datasets"
    load = "load"
    share = "share"
    training = "training"
    agreement = "agreement"


USUAL = Part.workbench, Part.routes, Part.contest


def _contests(
    scratch: Path, stack: ExitStack, official: Official | None, on_postgres: bool
) -> tuple[list[Scene], list[Scene]]:
    databases = cache(lambda: stack.enter_context(postgres()))
    ours = [contest.Ours(scratch / f"contest-{size}", size, stack) for size in SIZES]
    for size in SIZES * on_postgres:
        ours.append(contest.Ours(scratch / f"postgres-{size}", size, stack, databases().create()))
    theirs: list[Scene] = [
        contest.Theirs(scratch / f"their-{size}", size, stack, databases().create(), official)
        for size in SIZES
        if official
    ]
    for scene in ours:
        scene.occupy_slot(stack)
    return [*ours], theirs


def main(
    checkout: Annotated[
        Path | None, typer.Argument(exists=True, resolve_path=True, help="Of the official kit.")
    ] = None,
    only: Annotated[
        list[Part] | None,
        typer.Option(help="Repeatable.", show_default="workbench, routes, contest"),
    ] = None,
    official_python: Annotated[
        Path, typer.Option(exists=True, help="Has the official kit's requirements.")
    ] = Path(sys.executable),
    on_postgres: Annotated[
        bool, typer.Option("--postgres", help="Also time our server on PostgreSQL.")
    ] = False,
    write: Annotated[
        bool, typer.Option("--write", help="Time only what docs/speed.md shows, and update it.")
    ] = False,
    device: Annotated[str, typer.Option(help="For training and agreement.")] = "cpu",
    entries: Annotated[
        Path | None, typer.Option(help="For starts and agreement: real files.")
    ] = None,
) -> None:
    """Time every command and route, at the usual size and ten times it, beside the official kit."""
    parts = [part for part in Part if part in (only or USUAL)]
    if not checkout and {Part.training, Part.agreement} & set(parts):
        raise typer.BadParameter("training and agreement need a checkout of the official kit")

    def chosen(every: list[cases.Case]) -> list[cases.Case]:
        return [case for case in every if case.ours in cases.IN_THE_MANUAL or not write]

    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        isolate(scratch)
        python = str(official_python.absolute())
        official = Official(checkout, python, scratch, device) if checkout else None
        contests = cache(lambda: _contests(scratch, stack, official, on_postgres))
        makers: dict[Part, Callable[[], Rows]] = {
            Part.starts: lambda: starts.times(scratch, official, entries),
            Part.memory: starts.memory,
            Part.workbench: lambda: workbench.table(chosen(cases.WORKBENCH), scratch, official),
            Part.routes: lambda: compare(chosen(cases.ROUTES), *contests()),
            Part.contest: lambda: compare(chosen(cases.CONTEST), *contests()),
            Part.sources: lambda: extremes.sources(scratch),
            Part.datasets: lambda: extremes.datasets(scratch, official),
            Part.load: lambda: load.table(scratch),
            Part.share: lambda: share.table(scratch),
        }
        if official:
            makers[Part.training] = lambda: training.speed(official)
            makers[Part.agreement] = lambda: training.agreement(official, entries)
        for part in parts:
            print(f"\n## {part}\n", flush=True)
            table, printed = [], 0
            for row in makers[part]():
                table.append(row)
                print((text := markdown(table))[printed:], end="", flush=True)
                printed = len(text)
            if write:
                publish(part, table)


if __name__ == "__main__":
    typer.run(main)
