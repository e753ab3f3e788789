"""`kit data`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kit.cli.common import Json, console, plain, print_json, table

if TYPE_CHECKING:
    from kit.data.dataset import Dataset

app = typer.Typer(help="List, build, audit and export datasets.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="A name, a recipe file or a folder.")]
Key = Annotated[str | None, typer.Option(help="Draw a public recipe's rows under another key.")]
KeyFile = Annotated[
    Path | None, typer.Option(help="Hard's secret key.", show_default="hard.key in KIT_HOME")
]


def load(name: str, key: str | None, key_file: Path | None) -> "Dataset":
    """Loads a dataset, and shows a progress bar if it has to be built."""
    from rich.progress import Progress, TextColumn

    from kit.data import catalog

    terminal = console(stderr=True)
    title = TextColumn("{task.description}", markup=False)
    bar = Progress(title, *Progress.get_default_columns()[1:], console=terminal, transient=True)
    task = bar.add_task(plain(f"Building {name}"), total=1)

    def show(done: float) -> None:
        bar.update(task, completed=done)
        if terminal.is_terminal:
            bar.start()

    try:
        dataset = catalog.load(name, key=key, key_file=key_file, on_progress=show)
    finally:
        if bar.live.is_started:
            bar.stop()
    if dataset.tier.secret and not key_file and not dataset.folder:
        notice = (
            f"{dataset.name} is drawn from hard.key in KIT_HOME: no other key gives these rows."
        )
        terminal.print(plain(notice), style="yellow")
    return dataset


@app.command("list")
def list_(json: Json = False) -> None:
    """List the bundled datasets."""
    from kit.data import catalog
    from kit.data.tiers import tiers

    recipes = {name: catalog.read_recipe(path) for name, path in catalog.bundled().items()}
    entries = [
        {"name": name, "tier": r.tier, "seconds": tiers()[r.tier].seconds, "about": r.description}
        for name, r in recipes.items()
    ]
    if json:
        return print_json(entries)
    listing = table("Name", "Budget")
    listing.add_column("About")
    for entry in entries:
        listing.add_row(f"{entry['name']}", f"{entry['seconds']:g} s", f"{entry['about']}")
    console().print(listing)


def _summary(dataset: "Dataset") -> dict[str, object]:
    splits = {split: len(rows) for split, rows in dataset.splits.items()}
    return {"name": dataset.name, "rows": sum(splits.values()), "digest": dataset.digest} | {
        "splits": splits
    }


@app.command()
def build(
    names: Annotated[list[str], typer.Argument(help="Names or recipe files.")],
    key: Key = None,
    key_file: KeyFile = None,
    json: Json = False,
) -> None:
    """Build datasets now, rather than on first use."""
    entries = []
    for name in names:
        entries.append(_summary(load(name, key, key_file)))
        if not json:
            print(plain("{name}: {rows:,} rows, digest {digest:.12}".format_map(entries[-1])))
    if json:
        print_json(entries)


@app.command()
def audit(name: Name, key: Key = None, key_file: KeyFile = None, json: Json = False) -> None:
    """Measure whether a dataset really needs depth, and what can be scored without learning."""
    from kit.cli.audits import show
    from kit.data.audit import audit
    from kit.data.faults import faults

    dataset = load(name, key, key_file)
    with console(stderr=True).status("Auditing"):
        report = audit(dataset)
    if json:
        print_json(report.model_dump() | {"faults": [f.model_dump() for f in faults(report)]})
    else:
        show(console(), report, faults(report))


@app.command()
def export(
    name: Name,
    folder: Annotated[Path, typer.Argument(help="A new or empty folder.")],
    key: Key = None,
    key_file: KeyFile = None,
    json: Json = False,
) -> None:
    """Write a dataset, answers included, in the official folder format."""
    from kit.data.folder import write_folder

    write_folder(dataset := load(name, key, key_file), folder)
    summary = _summary(dataset) | {"folder": str(folder)}
    if json:
        print_json(summary)
    else:
        print(plain("Wrote {rows:,} rows of {name} to {folder}".format_map(summary)))
