"""What a person watches during a run: a progress bar on a terminal, plain lines in a log."""

from dataclasses import replace
from time import monotonic
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from kit import protocol
from kit.cli.common import plain
from kit.cli.results import show_notes
from kit.judge.job import Job
from kit.judge.result import Check
from kit.judge.sandbox import Event

MAX_SHOWN = 100_000  # characters of the submission's output; drawing more would cost it time
LOG_SECONDS = 10
_ACTIVITY = {
    "import": "Importing",
    "build": "Building",
    "train": "Training",
    "checkpoint": "Saving",
    "evaluate": "Evaluating",
}


class LiveView:
    def __init__(self, console: Console, job: Job, name: str) -> None:
        self.console, self.name = console, name
        self.bar = Progress(
            TextColumn("{task.description:<10}", style="bold"),
            BarColumn(bar_width=20),
            TextColumn("{task.fields[detail]}"),
            console=console,
            auto_refresh=False,  # a drawing thread would take turns on the trainer's cores
            transient=True,
            disable=not console.is_terminal,
        )
        self.task = self.bar.add_task("Starting", total=1, detail="")
        self.job = job
        self.began = self.logged_at = monotonic()
        self.shown = 0
        self.unfinished_line = ""

    def __enter__(self) -> Self:
        self.bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self.unfinished_line:
            self._print_output("\n")
        if self.console.is_terminal:
            self.bar.stop()

    def announce(self) -> None:
        """What comes next: the check, or training."""
        job, activity, text = self.job, "Checking", f"Checking {self.name}"
        if job.checked or job.no_checks:
            budget = f"{job.steps:,} steps" if job.steps else f"{job.train_seconds:g} s"
            activity, text = "Starting", f"Training {self.name} on {job.dataset.name} for {budget}"
        self.console.print(plain(text), soft_wrap=True)
        self.bar.update(self.task, description=activity, refresh=True)

    def on_output(self, event: Event) -> None:
        if isinstance(event, str):
            self._print_output(event)

    def on_event(self, event: Event | Check) -> None:
        match event:
            case Check():
                self.job = replace(self.job, checked=event)
                if event.status == "passed":  # what it foresaw, while there is time for Ctrl-C
                    show_notes(self.console, event.notes)
                    self.announce()
            case str():
                self._print_output(event)
            case protocol.Position(line=None):
                if event.phase == "train":
                    self.began = self.logged_at = monotonic()
                self.bar.update(self.task, description=_ACTIVITY[event.phase], refresh=True)
            case protocol.Progress():
                self._show_progress(event)

    def _show_progress(self, event: protocol.Progress) -> None:
        now = monotonic()
        left = (1 - event.done) * self.job.train_seconds
        if self.job.steps:
            left = (now - self.began) * (1 - event.done) / max(event.done, 1e-9)
        minutes, seconds = divmod(round(left), 60)
        detail = f"step {event.step:,}  loss {event.loss:.4f}  {minutes}:{seconds:02} left"
        if self.console.is_terminal:
            self.bar.update(self.task, completed=event.done, detail=detail, refresh=True)
        elif now - self.logged_at >= LOG_SECONDS:
            self.logged_at = now
            self.console.print(detail)

    def _print_output(self, text: str) -> None:
        """Behind a margin, so that nothing it prints can pass for the kit's own words."""
        if self.shown > MAX_SHOWN:
            return
        text = text[: MAX_SHOWN + 1 - self.shown]
        self.shown += len(text)
        *lines, self.unfinished_line = plain(self.unfinished_line + text).split("\n")
        if lines:
            self.console.out("\n".join(f"| {line}" for line in lines), style="dim")
        if self.shown > MAX_SHOWN:
            self.console.print("The rest of its output is hidden; --json has the end of it.")
