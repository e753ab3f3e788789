"""A participant's commands: `kit login`, `submit`, `status`, `cancel` and `leaderboard`."""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote

import typer

from kit.cli import jobs
from kit.cli.common import Json, console, plain, print_json
from kit.errors import UsageError
from kit.lab import inputs

if TYPE_CHECKING:
    from kit.cli.remote import Remote

POLL_SECONDS = 1
PATIENCE_SECONDS = 600  # how long to wait for a server that may be restarting

Server = Annotated[
    str | None,
    typer.Option(envvar="KIT_SERVER", help="The server's URL.", show_default="your last login"),
]
Wait = Annotated[bool, typer.Option("--wait", help="Follow the run to its end.")]
Id = Annotated[str | None, typer.Argument(help="A submission's id, or its first 8 characters.")]


def _remote(server: str | None) -> "Remote":
    from kit.cli.remote import Remote

    return Remote(server)


def login(
    server: Annotated[
        str | None, typer.Argument(envvar="KIT_SERVER", help="The server's URL.")
    ] = None,
    key: Annotated[
        str | None, typer.Option(envvar="KIT_API_KEY", help="Your key.", show_default="asked for")
    ] = None,
    register: Annotated[
        str | None, typer.Option(metavar="NAME", help="Make an account, if the server allows.")
    ] = None,
    rotate: Annotated[bool, typer.Option("--rotate", help="Replace your key.")] = False,
    json: Json = False,
) -> None:
    """Sign in to a contest's server, and save your key."""
    remote, made = _remote(server), {}
    if register is not None:
        made = remote.call("POST", "/api/accounts", public=True, json={"name": register})
    elif key or not (rotate and remote.key):
        remote.key = (key or _ask_for_key(remote.url)).strip()
    if rotate and not made:
        made = remote.call("POST", "/api/me/key")
    if made:
        remote.key = made["api_key"]
        print(plain(f"Your key, for the web pages too: {remote.key}"), file=sys.stderr)
        remote.save()  # save the new key before anything else can fail
    me = remote.call("GET", "/api/me")
    remote.save()
    if json:
        return print_json(me | made | {"server": remote.url})
    print(plain(f"Signed in to {remote.url} as {me['display_name']}. Next: kit submit model.py"))


def _ask_for_key(url: str) -> str:
    if not sys.stdin.isatty():
        return sys.stdin.readline()
    return str(typer.prompt(plain(f"Your key for {url}"), hide_input=True, err=True))


def submit(
    file: jobs.File = "model.py",
    dataset: Annotated[
        str, typer.Option(help="easy, medium, hard, e1 and so on.", show_default="easy")
    ] = "",
    tier: Annotated[
        str, typer.Option(help="The tier. Without --dataset, its own dataset is used.")
    ] = "",
    label: jobs.Label = "",
    force: Annotated[
        bool, typer.Option("--force", help="Train it even if its check predicts a timeout.")
    ] = False,
    wait: Wait = False,
    server: Server = None,
    json: Json = False,
) -> None:
    """Upload a file for grading. Only Hard is ranked."""
    from kit.cli.remote import Refused

    remote, (name, source) = _remote(server), inputs.read_source(file)
    # A baseline gains .py.
    upload = {"file": (Path(file).name if name == file else f"{file}.py", source)}
    form = {"tier": tier, "dataset": dataset, "label": label, "force": force}
    try:
        accepted = remote.call("POST", "/api/submissions", files=upload, data=form)
    except Refused as refusal:
        if "submission_id" not in refusal.body:
            raise
        return _report(remote, refusal.body["submission_id"], wait=False, json=json)
    left = accepted["remaining_attempts_today"]
    said = f"Submitted {file} to {accepted['dataset_id']}. Attempts left today: {left}."
    print(plain(f"{said}\n{remote.url}{accepted['html_url']}"), file=sys.stderr)
    _report(remote, accepted["submission_id"], wait=wait, json=json, accepted=accepted)


def status(
    submission: Id = None,
    wait: Wait = False,
    every: Annotated[bool, typer.Option("--all", help="List all, not the last 20.")] = False,
    server: Server = None,
    json: Json = False,
) -> None:
    """Show a submission, or list yours."""
    from kit.cli.submissions import show_list

    remote = _remote(server)
    if submission:
        return _report(remote, submission, wait=wait, json=json)
    rows = remote.call("GET", f"/api/submissions?active=false{'' if every else '&limit=20'}")
    if wait and rows:
        return _report(remote, rows[0]["id"], wait=True, json=json)
    if json:
        return print_json(rows)
    show_list(console(), rows)
    left = remote.call("GET", "/api/me")["remaining_attempts_today"]
    print(plain("\nAttempts left today: " + ", ".join(f"{n} {tier}" for tier, n in left.items())))


def _path(submission: str) -> str:
    return f"/api/submissions/{quote(submission, safe='')}"


def _report(
    remote: "Remote", submission: str, *, wait: bool, json: bool, accepted: Any = None
) -> None:
    from kit.cli.submissions import show

    run = _follow(remote, submission) if wait else remote.call("GET", _path(submission))
    if json:
        print_json((accepted or {}) | run)
    else:
        show(console(), run)
    raise typer.Exit(run["status"] == "failed")


def _follow(remote: "Remote", submission: str) -> Any:
    from rich.text import Text

    from kit.cli.remote import Refused
    from kit.cli.submissions import activity

    terminal, logged, heard = console(stderr=True), None, time.monotonic()
    with terminal.status("") as spinner:
        while True:
            try:
                run = remote.call("GET", _path(submission))
                if run["status"] in ("succeeded", "failed"):
                    return run
                heard, line = time.monotonic(), activity(run)
                step = run["state"], run["queue_position"]
            except Refused as refusal:
                if not refusal.passing or time.monotonic() - heard > PATIENCE_SECONDS:
                    raise
                line, step = "The server is not answering. Still waiting.", ("silent", None)
            spinner.update(Text(plain(line)))
            if not terminal.is_terminal and step != logged:
                terminal.print(plain(line))
            logged = step
            time.sleep(POLL_SECONDS)


def cancel(submission: Id = None, server: Server = None, json: Json = False) -> None:
    """Cancel your active run. It costs no attempt if training has not begun."""
    remote = _remote(server)
    if not submission:
        active = [run for run in remote.call("GET", "/api/submissions") if not run["carried_over"]]
        if not active:
            raise UsageError("you have no active run, apart from any that a reset carried over")
        submission = str(active[0]["id"])
    run = remote.call("POST", f"{_path(submission)}/cancel")
    if json:
        return print_json(run)
    cost = "The attempt stays spent" if run["charged"] else "It cost no attempt"
    print(plain(f"Cancelled {run['id'][:8]}. {cost}."))


def leaderboard(
    season: Annotated[int | None, typer.Option(min=1, show_default="the current one")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Show only the top.")] = None,
    server: Server = None,
    json: Json = False,
) -> None:
    """Show each entrant's best accuracy on Hard."""
    from kit.cli.submissions import show_board

    query = {"season": season} if season else {}
    rows = _remote(server).call("GET", "/api/leaderboard", public=True, params=query)[:limit]
    print_json(rows) if json else show_board(console(), rows)
