"""The `kit` command."""

import atexit
import gc
import signal
import sys
from typing import Annotated

import typer

from kit.cli import admin, check, contest, data, doctor, grade, new, runs, serve, sweep
from kit.cli.common import plain, print_json
from kit.errors import UsageError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(new.new)
app.command()(check.check)
app.command()(grade.grade)
app.command()(doctor.doctor)
app.add_typer(data.app, name="data")
for experiment in (sweep.sweep, grade.rescore, runs.report):
    app.command(rich_help_panel="Experiment")(experiment)
app.add_typer(runs.app, name="runs", rich_help_panel="Experiment")
for command in (contest.login, contest.submit, contest.status, contest.cancel, contest.leaderboard):
    app.command(rich_help_panel="Enter a contest")(command)
app.command(rich_help_panel="Run a contest")(serve.serve)
app.add_typer(admin.app, name="admin", rich_help_panel="Run a contest")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("one-layer-kit"))
        raise typer.Exit


@app.callback()
def kit(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """One Layer Deeper: train a model.py in a sandbox and score it. Try: kit grade harmonic"""


def main() -> None:
    gc.set_threshold(50_000)  # imports and listings make many objects, and little garbage
    atexit.register(gc.freeze)  # taking the libraries apart would be a quarter of a short command
    for name in ("SIGTERM", "SIGHUP"):  # unwind as Ctrl-C does, so that sandboxes are cleaned up
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="kit")
    except (UsageError, OSError) as error:
        usage = isinstance(error, UsageError)
        print(f"kit: {plain(str(error))}", file=sys.stderr)
        if "--json" in sys.argv:
            fault = {
                "code": "usage" if usage else getattr(error, "code", "system"),
                "phase": "start",
                "message": str(error),
            }
            print_json({"status": "failed", "error": fault})
        sys.exit(2 if usage else 1)
