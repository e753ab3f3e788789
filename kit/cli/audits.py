"""Prints a dataset's audit."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from kit.cli.common import plain, table
from kit.data.audit import Audit, ModulusAudit
from kit.data.cycles import WALK_STEPS
from kit.data.faults import Fault

_COLUMNS = {  # field: heading, meaning
    "constant": ("Const", "the best constant's score"),
    "lookup": ("Lookup", "score of recalling a training answer to the same question, at any T"),
    "composed": ("Chain", "score of memorising each step that training takes, and chaining them"),
    "trained_x": ("Same x", "x starts a training row"),
    "visited_x": ("Met x", "x lies on a training trajectory"),
    "repeated": ("Repeat", "a deeper answer is also that of a trained depth"),
}


def show(console: Console, audit: Audit, faults: list[Fault]) -> None:
    fields = list(_COLUMNS)[: None if audit.trained_depths else 2]
    splits = table("Split, %", "Rows", "Answers", *(_COLUMNS[field][0] for field in fields))
    splits.columns[0].no_wrap = True
    for name, split in audit.splits.items():
        shares = (getattr(split, field) for field in fields)
        cells = ["-" if share is None else f"{100 * share:.1f}" for share in shares]
        style = "" if split.scored else "dim"
        splits.add_row(plain(name), f"{split.rows:,}", f"{split.answers:,}", *cells, style=style)
    console.print(splits, "")
    for field in fields:
        console.print("{:8}{}".format(*_COLUMNS[field]), style="dim")
    if audit.moduli:
        console.print(f"\nMemorising and chaining can score {audit.memorising:.2%}")
        console.print(f"Doing so modulo each prime, given plain numerals: {audit.periods:.2%}")
        console.print(f"Trained on T = {', '.join(map(str, audit.trained_depths))}\n")
        console.print(_cycles(audit.moduli))
    if audit.sampled:
        console.print("Some of these figures come from a sample.", style="dim")
    console.print()
    listing = Table.grid(padding=(0, 2))
    listing.add_column(no_wrap=True)
    for fault in faults:
        listing.add_row(Text(fault.name, "bold red"), plain(fault.message))
    console.print(listing if faults else Text("No faults found.", "bold green"))


def _cycles(moduli: list[ModulusAudit]) -> Table:
    sizes: dict[tuple[bool, int], list[ModulusAudit]] = {}
    for modulus in moduli:
        sizes.setdefault((not modulus.trained, modulus.n.bit_length()), []).append(modulus)
    cycles = table("Moduli", "Bits", "Count", "Shortest cycle", "Longest", "Depths coincide on")
    for (unseen, bits), group in sorted(sizes.items()):
        periods = sorted((m.period for m in group), key=lambda period: (not period, period))
        ends = [f"{p:,}" if p else f"over {WALK_STEPS}" for p in (periods[0], periods[-1])]
        same = sum(bool(modulus.same_depths) for modulus in group)
        cycles.add_row(
            "unseen" if unseen else "trained", str(bits), str(len(group)), *ends, str(same)
        )
    return cycles
