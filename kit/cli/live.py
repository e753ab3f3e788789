"""Shows a run's progress: a progress bar on a terminal, or plain lines in a log."""

from dataclasses import replace
from time import monotonic
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from kit import protocol
from kit.cli.common import plain
from kit.cli.results import loss_text, show_notes
from kit.judge.job import Job
from kit.judge.result import Check, Validation
from kit.judge.sandbox import Event

MAX_SHOWN = 100_000  # characters of the submission's output; printing more would slow training
MAX_METRICS_SHOWN = 2
LOG_SECONDS, DRAW_SECONDS = 10, 0.1
_ACTIVITY = {
    "import": "Importing",
    "build": "Building",
    "train": "Training",
    "checkpoint": "Saving",
    "evaluate": "Evaluating",
}


def describe(progress: protocol.TrainingUpdate) -> str:
    metrics = "".join(f"  {name} {value:.4g}" for name, value in progress.metrics.items())
    return f"step {progress.step:,}  loss {progress.loss:.4f}{metrics}"


class LiveView:
    def __init__(self, console: Console, job: Job, name: str) -> None:
        self.console, self.name = console, name
        self.bar = Progress(
            TextColumn("{task.description:<10}", style="bold"),
            BarColumn(bar_width=20),
            TextColumn("{task.fields[detail]}"),
            console=console,
            auto_refresh=False,  # a drawing thread would compete for the trainer's cores
            transient=True,
            disable=not console.is_terminal,
        )
        self.task = self.bar.add_task("Starting", total=1, detail="")
        self.job = job
        self.began = self.logged_at = monotonic()
        self.shown, self.drawn_at, self.validated = 0, 0.0, False
        self.metrics: dict[str, float] = {}  # the latest value of each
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
        """Prints what is about to start: the check, or training."""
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
                if event.status == "passed":  # show its notes while there is time for Ctrl-C
                    show_notes(self.console, event.notes)
                    self.announce()
            case str():
                self._print_output(event)
            case protocol.Position(line=None):
                if event.phase == "train":
                    self.began = self.logged_at = monotonic()
                self.bar.update(self.task, description=_ACTIVITY[event.phase], refresh=True)
            case protocol.TrainingUpdate():
                self._show_progress(event)
            case Validation():
                self._show_validation(event)

    def _show_validation(self, point: Validation) -> None:
        """Adds a row to a table that grows above the progress bar."""
        widths = {name: max(13, len(name)) for name in point.splits}
        while (
            self.console.is_terminal
            and 9 + sum(w + 2 for w in widths.values()) > self.console.width
        ):
            if list(widths)[-1] == "train":
                break
            widths.popitem()  # the rungs come last
        if not self.validated:
            heading = "".join(f"  {name:>{width}}" for name, width in widths.items())
            self.console.print("Accuracy and loss on a sample of each split:", style="dim")
            self.console.print(plain(f"{'step':>9}{heading}"), style="bold", soft_wrap=True)
        self.validated, cells = True, ""
        for name, width in widths.items():
            sampled = point.splits[name]
            cells += f"{sampled.accuracy:.1%} {loss_text(sampled.loss):>6}".rjust(width + 2)
        self.console.print(f"{point.step:9,}{cells}", soft_wrap=True)

    def _show_progress(self, event: protocol.TrainingUpdate) -> None:
        now = monotonic()
        left = (1 - event.done) * self.job.train_seconds
        if self.job.steps:
            left = (now - self.began) * (1 - event.done) / max(event.done, 1e-9)
        minutes, seconds = divmod(round(left), 60)
        self.metrics = dict(list((self.metrics | event.metrics).items())[:MAX_METRICS_SHOWN])
        latest = event.model_copy(update={"metrics": self.metrics})
        detail = f"{describe(latest)}  {minutes}:{seconds:02} left"
        if self.console.is_terminal:
            due = now - self.drawn_at >= DRAW_SECONDS
            self.drawn_at = now if due else self.drawn_at
            self.bar.update(self.task, completed=event.done, detail=detail, refresh=due)
        elif now - self.logged_at >= LOG_SECONDS:
            self.logged_at = now
            self.console.print(detail)

    def _print_output(self, text: str) -> None:
        """Prints the submission's output after a "| ", so that it cannot pass for the kit's own."""
        if self.shown > MAX_SHOWN:
            return
        text = text[: MAX_SHOWN + 1 - self.shown]
        self.shown += len(text)
        *lines, self.unfinished_line = plain(self.unfinished_line + text).split("\n")
        if lines:
            self.console.out("\n".join(f"| {line}" for line in lines), style="dim")
        if self.shown > MAX_SHOWN:
            self.console.print("The rest of its output is hidden; --json has the end of it.")
