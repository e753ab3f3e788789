"""`kit admin review`, `runs` and `show`, and the decisions on a submission."""

import sys
from typing import Annotated, Any

import typer

from kit.cli.admin.common import actor, confirm, contest, done
from kit.cli.common import Json, console, plain, print_json

app = typer.Typer()

Id = Annotated[str, typer.Argument(help="A submission's id, or its first 8 characters.")]
ACTIONS = {
    "approve": "Let an entry onto the leaderboard.",
    "disqualify": "Take a file off every season's leaderboard. Its owner sees the reason.",
    "refund": "Give an attempt back.",
    "recheck": "Run the current checks on a submission. A new finding sends it for review.",
    "regrade": "Check and grade a submission again, at no cost to its owner.",
    "overrule": "Grade a submission with no checks, after a wrong rejection.",
    "cancel": "End a queued or running submission.",
}


def _list(json: bool, name: str, limit: int | None, ranked: bool, **wanted: str) -> None:
    from kit.cli.submissions import show_list
    from kit_server import seasons, views

    with contest().read() as db:
        board = seasons.current(db).id if ranked else None
        which = views.matching(db, name, **wanted)
        found = views.listing(db, "organiser", *which, board_of=board, limit=limit)
    rows = [run.model_dump(mode="json") for run in found]
    print_json(rows) if json else show_list(console(), rows, names=True)


@app.command()
def review(json: Json = False) -> None:
    """List the submissions that are waiting for a decision."""
    _list(json, "", None, False, review="pending")


@app.command()
def runs(
    user: Annotated[str, typer.Option(help="Only this account's submissions.")] = "",
    tier: Annotated[str, typer.Option(help="Only submissions to this tier.")] = "",
    active: Annotated[bool, typer.Option("--active", help="Only the queued and running.")] = False,
    ranked: Annotated[
        bool, typer.Option("--ranked", help="Only the leaderboard's entries, best first.")
    ] = False,
    limit: Annotated[int, typer.Option(min=1, max=10**9)] = 50,
    json: Json = False,
) -> None:
    """List submissions, newest first."""
    _list(json, user, limit, ranked, tier=tier.lower(), status="active" * active)


@app.command()
def show(
    submission: Id,
    source: Annotated[bool, typer.Option("--source", help="Print the file instead.")] = False,
    json: Json = False,
) -> None:
    """Show a submission in full, including Hard's details and findings."""
    from kit.cli import results, submissions
    from kit_server import views

    with contest().read() as db:
        found = views.find(db, None, submission)
        run, content = views.detail(db, "organiser", found), found.source.content
    if source and not json and not sys.stdout.isatty():
        sys.stdout.buffer.write(content)
    elif source:
        done(json, text := content.decode("utf-8-sig", "replace"), {"source": text})
    elif json:
        print_json(run.model_dump(mode="json"))
    else:
        print(plain(f"By {run.submitter}"))
        submissions.show(console(), run.model_dump(mode="json"))
        for past in run.history:
            if past.fault or len(run.history) > 1:
                print(plain(f"{past.created_at:%Y-%m-%d %H:%M} {past.kind}: {past.outcome}"))
                if past.kind == "recheck" and past.check:
                    results.show_check(console(), run.filename, past.check)


def decide(
    context: typer.Context,
    submissions: Annotated[list[str], typer.Argument(help="Ids, or their first 8 characters.")],
    reason: Annotated[str, typer.Option(help="For the audit log.")] = "",
    json: Json = False,
) -> None:
    from kit_server import review, views

    action: Any = context.info_name
    with (database := contest()).read() as db:
        chosen = dict.fromkeys(views.find(db, None, given) for given in submissions)
        seen = {found.uuid: review.version(found) for found in chosen}
    for found in chosen:
        if action == "approve" and found.review == "disqualified":
            reversal = f"{found.uuid[:8]} was disqualified: {found.review_reason}"
            print(plain(f"{reversal}\nApproving it reverses that."), file=sys.stderr)
            confirm("Approve it?", yes=not sys.stdin.isatty())
    with database.write() as db:
        chosen = dict.fromkeys(views.find(db, None, uuid) for uuid in seen)
        for found in chosen:  # check them all first, since deciding on one can change its copies
            review.require_version(found, action, seen[found.uuid])
        for found in chosen:
            review.act(db, actor(), found, action, reason)
    said = "\n".join(dict.fromkeys(review.confirmation(action, found) for found in chosen))
    done(json, said, {"action": action, "ids": [found.uuid for found in chosen]})


for _name, _help in ACTIONS.items():
    app.command(_name, help=_help, rich_help_panel="Decisions on a submission")(decide)
