"""What all commands share: the `--json` option, tables, and safe printing of untrusted text."""

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from kit.pages.text import plain as plain

if TYPE_CHECKING:
    from rich.console import Console, RenderableType
    from rich.table import Table

Json = Annotated[bool, typer.Option("--json", help="Print only JSON on stdout.")]
MAX_LAID_OUT = 100  # longer tables are printed as plain text, since Rich takes up to 1 ms a row


def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def table(first: str, *others: str) -> "Table":
    from rich import box
    from rich.table import Table

    made = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    made.add_column(first)
    for heading in others:
        made.add_column(heading, justify="right")
    return made


def listing(rows: Sequence[Mapping[str, object]], if_none: str) -> "RenderableType":
    """Returns a table with a column for each key of the rows, or `if_none` if there are no rows."""
    from rich.segment import Segment, Segments

    if not rows:
        return if_none
    first, *others = headings = [name[0].upper() + name[1:] for name in rows[0]]
    if len(rows) > MAX_LAID_OUT:
        lines = [headings, *([plain(str(cell)) for cell in row.values()] for row in rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        text = "".join("  ".join(map(str.ljust, line, widths)).rstrip() + "\n" for line in lines)
        return Segments([Segment(text)])
    made = table(first, *others)
    for column, heading in zip(made.columns, headings, strict=True):
        column.justify = "right" if heading in ("Rank", "Accuracy") else "left"
        column.overflow, column.no_wrap = "fold", heading in ("Id", "At", "UTC", "Uploaded, UTC")
    for row in rows:
        made.add_row(*(plain(str(cell)) for cell in row.values()))
    return made


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))
