"""The arguments shared by the commands that run a file."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from kit.cli.common import plain
from kit.errors import UsageError
from kit.lab import inputs

if TYPE_CHECKING:
    from kit.judge.launch import Host
    from kit.lab.ranges import Range
    from kit.protocol import DeviceType

File = Annotated[str, typer.Argument(help="A .py file, or a baseline's name.")]
DatasetName = Annotated[
    str, typer.Option(help="A name, a recipe file, or a folder in the official format.")
]
Seconds = Annotated[
    float | None, typer.Option(help="The training budget.", show_default="the tier's")
]
Steps = Annotated[
    int | None,
    typer.Option(help="Train exactly this many steps, with no clock, for a reproducible run."),
]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Seeds the weights and batches.")]
CheckSeed = Annotated[
    int | None,
    typer.Option(
        min=0, max=2**52, help="Repeat an earlier run's checks.", show_default="a new one"
    ),
]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")]
Threads = Annotated[int | None, typer.Option(help="CPU threads.", show_default="tuned")]
NoChecks = Annotated[
    bool, typer.Option("--no-checks", help="Skip the rule checks and the dry run.")
]
NoSandbox = Annotated[
    bool, typer.Option("--no-sandbox", help="Run the file unconfined, with your own rights.")
]
Reveal = Annotated[
    bool, typer.Option("--reveal", help="On Hard, show and record what only an organiser sees.")
]
Set = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Change a top-level constant. Repeatable."),
]
Ray = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Run on a Ray cluster: auto, or ray://HOST:10001."),
]
Validate = Annotated[
    int | None,
    typer.Option(metavar="K", help="Score a sample of each split K times during training."),
]
Label = Annotated[str, typer.Option(help="A name that tells your runs apart.")]
Keep = Annotated[bool, typer.Option("--keep", help="Keep the checkpoint, to use again.")]
Trace = Annotated[bool, typer.Option(help="Record the model's Trace, if it returns one.")]


def this_host(
    device: str, source: bytes, no_sandbox: bool, *, warm: bool = False
) -> "tuple[DeviceType | None, Host]":
    """Chooses the device and sandbox. At a terminal, it asks before running without a sandbox."""
    ask = _confirm if sys.stdin and sys.stdin.isatty() and sys.stderr.isatty() else None
    return inputs.this_host(device, source, no_sandbox, ask=ask, warm=warm)


def _confirm(question: str) -> bool:
    return typer.confirm(plain(question), err=True)


def grid(source: bytes, settings: list[str] | None) -> "dict[str, list[object] | Range]":
    """Parses the `--set` options into the values for each constant."""
    from kit.lab.constants import Constants

    found: dict[str, list[object] | Range] = {}
    for name, values in map(Constants(source).read, settings) if settings else ():
        if found.setdefault(name, values) is not values:
            raise UsageError(f"--set names {name} twice; a sweep takes {name}=A,B")
    return found


def constants(source: bytes, settings: list[str] | None) -> dict[str, object]:
    found = {}
    for name, values in grid(source, settings).items():
        if not isinstance(values, list) or values[1:]:
            raise UsageError(f"{name} takes one value here; `kit sweep` tries several")
        found[name] = values[0]
    return found
