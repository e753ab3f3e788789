"""Prints the accuracy of single steps."""

from collections.abc import Sequence

from rich.console import Console
from rich.table import Table

from kit.cli.results import LADDERS
from kit.judge.result import Result
from kit.lab.breakdowns import Shares, single_steps
from kit.lab.records import Run

MAX_COLUMNS = 16  # as many as fit in 80 characters


def show_single_steps(console: Console, runs: Sequence[Run]) -> None:
    """Prints the single-step breakdowns if the ladders stop at T = 1, and so say little."""
    results = [run.result for run in runs if run.status == "scored"]
    ladders = [ladder for r in results if isinstance(r, Result) for ladder in r.ladders.values()]
    if {depth for ladder in ladders for depth in ladder.rungs} != {1}:
        return
    if not (steps := single_steps(runs)):
        return
    console.print("\nSingle steps (T = 1, unscored), % right", style="bold")
    _show(console, "Bits of N", steps.by_modulus)
    _show(console, "Quotient bits ≤", steps.by_quotient)
    _show(console, "Digit (1=units)", steps.by_digit | {"chance": steps.digit_chance})
    console.print()


def _show(console: Console, heading: str, lines: dict[str, Shares]) -> None:
    groups = sorted({group for shares in lines.values() for group in shares})
    for start in range(0, len(groups), MAX_COLUMNS):
        shown, grid = groups[start : start + MAX_COLUMNS], Table.grid()
        grid.add_row(f"{heading:16}", *(f"{group:4}" for group in shown), style="bold")
        for name, shares in lines.items():
            cells = (f"{_percent(shares.get(group)):>4}" for group in shown)
            style = "" if name in LADDERS else "dim"
            grid.add_row(f"  {LADDERS.get(name, name)}", *cells, style=style)
        console.print(grid)


def _percent(share: float | None) -> str:
    """Formats a share as a whole percentage. Only a perfect score is shown as 100."""
    return "-" if share is None else str(min(round(100 * share), 99 + (share == 1)))
