"""`kit new`"""

from pathlib import Path
from typing import Annotated

import typer

from kit.cli.common import plain
from kit.errors import UsageError

STRONGEST = "digit_step"


def find_baseline(name: str) -> Path | None:
    from kit import paths

    return paths.baselines().get(name.lower().replace("-", "_"))


def baseline_names() -> str:
    from kit import paths

    return ", ".join(paths.baselines())


def new(
    baseline: Annotated[str, typer.Argument(help="The baseline to copy.")] = STRONGEST,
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
