"""The arguments that the commands which run a file share."""

from typing import Annotated

import typer

File = Annotated[str, typer.Argument(help="A .py file, or a baseline's name.")]
DatasetName = Annotated[
    str, typer.Option(help="A name, a recipe file, or a folder in the official format.")
]
Seconds = Annotated[
    float | None, typer.Option(help="The training budget.", show_default="the tier's")
]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="For weights and batches.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")]
