"""The `kit` command."""

import atexit
import gc
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from kit.cli import admin, check, contest, data, debug, doctor, grade, new, runs, serve, sweep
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
for experiment in (debug.debug, sweep.sweep, grade.rescore, runs.report):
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
    """One Layer Deeper: train a model.py in a sandbox and score it. Try: kit grade calculator"""


def main() -> None:
    gc.set_threshold(50_000)  # imports and listings make many objects, and little garbage
    atexit.register(gc.freeze)  # collecting at exit would take a quarter of a short command's time
    for name in ("SIGTERM", "SIGHUP"):  # unwind as Ctrl-C does, so that sandboxes are cleaned up
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))
    if sys.stderr is None:  # it is closed, and `print` would send its lines to stdout instead
        sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115
    if sys.stdout is None:
        sys.exit(f"kit: stdout is closed. To discard the output, send it to {os.devnull}")
    try:
        try:
            app(prog_name="kit")
        finally:
            _flush()
    except (UsageError, OSError) as error:
        with suppress(OSError):  # stdout or stderr may be what failed
            _report(error)
        sys.exit(2 if isinstance(error, UsageError) else 1)


def _flush() -> None:
    """Flushes stdout now, since a write that fails while Python exits prints a traceback."""
    try:
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):  # the reader, such as `head`, has closed the pipe
            sys.exit(1)
        raise OSError(f"cannot write the output: {error.strerror}") from None


def _report(error: UsageError | OSError) -> None:
    print(f"kit: {plain(str(error))}", file=sys.stderr)
    if "--json" in sys.argv:
        code = "usage" if isinstance(error, UsageError) else getattr(error, "code", "system")
        fault = {"code": code, "phase": "start", "message": str(error)}
        print_json({"status": "failed", "error": fault})
        _flush()
