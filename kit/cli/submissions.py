"""Prints the submissions and the leaderboard that a server returns."""

from typing import Any

from rich.console import Console

from kit.cli.common import listing, plain


def _percent(accuracy: float | None) -> str:
    return "" if accuracy is None else f"{accuracy:.2%}"


def when(time: str) -> str:
    return time[:16].replace("T", " ")


def activity(run: dict[str, Any]) -> str:
    if run["state"] == "queued":
        awaited = "grading" if run["check"] else "the checks"
        return f"Number {run['queue_position']} in the queue for {awaited}"
    if run["state"] == "checking":
        return "Checking, on public data"
    if not (progress := run["progress"]):
        return "Running. Hard shows no progress" if run["tier"] == "hard" else "Starting"
    if progress["phase"] != "train" or not progress["curve"]:
        return {"checkpoint": "Saving", "evaluate": "Evaluating"}.get(progress["phase"], "Starting")
    step, _, loss = progress["curve"][-1]
    return f"Training: {progress['done']:.0%}, step {step:,}, loss {loss:.4f}"


def show(console: Console, run: dict[str, Any]) -> None:
    name = f"{run['filename']} ({run['label']})" if run["label"] else run["filename"]
    title = f"{run['id'][:8]}  {name} on {run['dataset_id']}, season {run['season']}"
    console.print(plain(f"{title}: {run['state']}"), style="bold", soft_wrap=True)
    if run["status"] in ("queued", "running"):
        console.print(plain(f"{activity(run)}. To follow it: kit status --wait"))
        _show_forecast(console, run)
        return
    _show_outcome(console, run)
    if run["error_code"] == "sandbox_failed":
        console.print("The server could not run it, through no fault of the file's.")
    if run["review"] not in (None, "none"):
        console.print(plain(f"Review: {run['review']}. {run['review_reason']}"), style="yellow")
    if not run["charged"]:
        console.print("It cost no attempt.")


def _show_forecast(console: Console, run: dict[str, Any]) -> None:
    """Shows the notes of the run's check, such as that its evaluation will be slow."""
    from kit.cli import results

    results.show_notes(console, run["check"]["notes"] if run["check"] else [])


def _show_outcome(console: Console, run: dict[str, Any]) -> None:
    from kit.cli import results
    from kit.judge.disclosure import RedactedResult
    from kit.judge.result import Check, Result

    if report := run["report"]:
        kind = Result if "dataset_digest" in report else RedactedResult
        results.show(console, run["filename"], kind.model_validate(report))
        if kind is RedactedResult:  # on Hard, these notes are the only clue to a failure
            _show_forecast(console, run)
    elif run["check"] and run["state"] != "cancelled":
        results.show_check(console, run["filename"], Check.model_validate(run["check"]))


def show_list(console: Console, runs: list[dict[str, Any]], *, names: bool = False) -> None:
    def cells(run: dict[str, Any]) -> dict[str, object]:
        place = f" #{run['queue_position']}" if run["queue_position"] else ""
        file = run["label"] or run["filename"]
        review = f", {run['review']}" if run["review"] not in (None, "none") else ""
        return {
            "Id": run["id"][:8],
            **({"Submitter": run["submitter"]} if names else {"File": file}),
            "Dataset": run["dataset_id"],
            "State": run["state"] + place + review,
            "Accuracy": _percent(run["score"]),
            "Uploaded, UTC": when(run["created_at"]),
        }

    console.print(listing(list(map(cells, runs)), "There are none."))


def show_board(console: Console, entries: list[dict[str, Any]]) -> None:
    rows = [
        {
            "Rank": entry["rank"],
            "Entrant": entry["submitter"],
            "Accuracy": _percent(entry["accuracy"]),
            "Uploaded, UTC": when(entry["submitted_at"]),
        }
        for entry in entries
    ]
    console.print(listing(rows, "Nobody is on this board yet."))
