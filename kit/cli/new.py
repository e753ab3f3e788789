"""`kit new`"""

from pathlib import Path
from typing import Annotated

import typer

from kit.cli.common import plain
from kit.errors import UsageError
from kit.lab.inputs import baseline_names, find_baseline
from kit.paths import STARTER


def new(
    baseline: Annotated[str, typer.Argument(help="The baseline to copy.")] = STARTER,
    output: Annotated[Path, typer.Option("--output", "-o", help="Where to write it.")] = Path(
        "model.py"
    ),
) -> None:
    """Write a model.py to start from."""
    if not (source := find_baseline(baseline)):
        raise UsageError(f"no baseline is called {baseline}. The baselines: {baseline_names()}")
    try:
        with output.open("xb") as file:
            file.write(source.read_bytes())
    except FileExistsError:
        raise UsageError(f"{output} already exists; choose another name with --output") from None
    print(plain(f"Wrote {output} from {source.parent.name}. Next: kit grade {output}"))
