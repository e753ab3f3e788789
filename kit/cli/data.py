"""`kit data`"""

from typing import Annotated

import typer

from kit.cli.common import Json, console, plain, print_json, table

app = typer.Typer(help="List and build datasets.", no_args_is_help=True)


@app.command("list")
def list_(json: Json = False) -> None:
    """List the bundled datasets."""
    from kit.data import catalog
    from kit.data.recipe import read_recipe, tiers

    recipes = {name: read_recipe(path) for name, path in catalog.bundled().items()}
    entries = [
        {"name": name, "tier": r.tier, "seconds": tiers()[r.tier].seconds, "rows": r.rows}
        | {"description": r.description}
        for name, r in recipes.items()
    ]
    if json:
        return print_json(entries)
    listing = table("Name", "Budget", "Rows")
    listing.add_column("What")
    for e in entries:
        listing.add_row(
            f"{e['name']}", f"{e['seconds']:g} s", f"{e['rows']:,}", f"{e['description']}"
        )
    console().print(listing)


@app.command()
def build(
    names: Annotated[list[str], typer.Argument(help="Names or recipe files.")], json: Json = False
) -> None:
    """Build datasets now, rather than on first use."""
    from kit.data import catalog

    entries = []
    for name in names:
        dataset = catalog.load(name)
        splits = {split: len(rows) for split, rows in dataset.splits.items()}
        entries.append({"name": dataset.name, "digest": dataset.digest, "splits": splits})
        if not json:
            print(plain(f"{dataset.name}: {sum(splits.values()):,} rows, {dataset.digest[:12]}"))
    if json:
        print_json(entries)
