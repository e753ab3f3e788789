"""`kit grade`"""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from kit.cli.common import Json, console, print_json
from kit.cli.data import Key, KeyFile, load
from kit.cli.new import baseline_names, find_baseline
from kit.errors import UsageError

if TYPE_CHECKING:
    from kit.judge.gpu import Gpu
    from kit.protocol import DeviceType

MAX_SECONDS = 7 * 24 * 3600


def grade(
    file: Annotated[str, typer.Argument(help="A .py file, or a baseline's name.")] = "model.py",
    dataset: Annotated[
        str, typer.Option(help="A name, a recipe file, or a folder in the official format.")
    ] = "easy",
    seconds: Annotated[
        float | None, typer.Option(help="The training budget.", show_default="the tier's")
    ] = None,
    steps: Annotated[
        int | None,
        typer.Option(min=1, help="Train exactly this many steps, with no clock. Repeatable."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="For weights and batches.")] = 74,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")] = "auto",
    threads: Annotated[
        int | None, typer.Option(min=1, max=256, help="CPU threads.", show_default="tuned")
    ] = None,
    no_checks: Annotated[
        bool, typer.Option("--no-checks", help="Mark the run as exempt from rule checks.")
    ] = False,
    key: Key = None,
    key_file: KeyFile = None,
    reveal: Annotated[
        bool, typer.Option("--reveal", help="On Hard, show what only an organiser sees.")
    ] = False,
    json: Json = False,
) -> None:
    """Train a model in a sandbox and score it."""
    from kit.checks.source import MAX_SOURCE_BYTES
    from kit.cli.live import LiveView
    from kit.cli.results import show
    from kit.judge import bubblewrap
    from kit.judge.disclosure import Viewer, disclose, shows_details
    from kit.judge.grade import Job, grade
    from kit.judge.launch import Host

    if seconds is not None and steps is not None:
        raise UsageError("give --seconds or --steps, not both: --steps runs with no clock")
    if seconds is not None and not 0 < seconds <= MAX_SECONDS:
        raise UsageError(f"--seconds must be above 0 and at most {MAX_SECONDS:,}")
    path = _find(file)
    with path.open("rb") as opened:
        source = opened.read(MAX_SOURCE_BYTES + 1)
    device_type, gpu = _choose(device.lower())
    job = Job(
        source=source,
        dataset=load(dataset, key, key_file),
        seconds=seconds,
        steps=steps,
        seed=seed,
        device=device_type,
        threads=threads,
        no_checks=no_checks,
    )
    host = Host(isolation="none" if bubblewrap.obstacle() else "bubblewrap", gpu=gpu)
    with LiveView(console(stderr=True), file, job, host) as view:
        viewer: Viewer = "organiser" if reveal else "submitter"
        watching = shows_details(job.dataset.tier, viewer)
        whole = grade(job, host, view.on_event) if watching else grade(job, host)
    result = disclose(whole, job.dataset.tier, viewer)
    assert result  # a submitter always gets one
    if json:
        print_json(result.model_dump(mode="json"))
    else:
        show(console(), file if Path(file) == path else str(path), result)
    raise typer.Exit(0 if result.status == "scored" else 1)


def _find(file: str) -> Path:
    if Path(file).is_file():
        return Path(file)
    if baseline := find_baseline(file):
        return baseline
    raise UsageError(
        f"no file or baseline is called {file}. "
        f"`kit new` writes a model.py; the baselines: {baseline_names()}"
    )


def _choose(device: str) -> "tuple[DeviceType | None, Gpu | None]":
    from kit.judge.gpu import visible_gpus

    if device in ("cpu", "mps"):
        return cast("DeviceType", device), None
    if not re.fullmatch("auto|cuda(:[0-9]{1,3})?", device):
        raise UsageError(f"--device must be auto, cpu, cuda, cuda:N or mps, not {device}")
    gpus, index = visible_gpus(), int(device.partition(":")[2] or 0)
    if device == "auto":
        return None, next(iter(gpus), None)
    if index >= len(gpus):
        raise UsageError(f"there is no {device}: {len(gpus)} NVIDIA GPUs are visible")
    return "cuda", gpus[index]
