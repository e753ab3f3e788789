"""The pages for participants and the public."""

from dataclasses import replace
from typing import Literal

from fastapi import Request, Response
from markupsafe import Markup

from kit.checks.source import MAX_SOURCE_BYTES, source_text
from kit.findings import RULES
from kit.judge.result import Result
from kit.pages.html import LADDERS
from kit_server import charts, quotas, review, uploads, views
from kit_server.refusal import Refusal
from kit_server.seasons import Hosted, Terms
from kit_server.tables import Submission, now
from kit_server.web.api import Uploaded, cancel, submission
from kit_server.web.forms import Pages
from kit_server.web.site import PAGE_ROWS, CurrentSite, Member, Page, go, render, templates, window

router = Pages()


def _svg(content: bytes) -> Response:
    policy = {"content-security-policy": "default-src 'none'; style-src 'unsafe-inline'"}
    return Response(content, media_type="image/svg+xml", headers=policy)


@router.get("/")
async def leaderboard(
    request: Request, site: CurrentSite, season: int | None = None, page: Page = 1
) -> Response:
    board = request.state.board if season is None else await site.look_up(site.boards.get, season)
    page = min(page, max(0, len(board.entries) - 1) // PAGE_ROWS + 1)
    if page not in board.pages:
        rows = board.entries[window(page)["offset"] :][: PAGE_ROWS + 1]
        board.pages[page] = templates.get_template("standings.html").render(
            board=board, rows=rows, page=page
        )
    return render(request, "leaderboard.html", board=board, standings=Markup(board.pages[page]))


@router.get("/best.svg")
def best_over_time(site: CurrentSite, season: int | None = None) -> Response:
    if not (board := site.boards.get(season)).records:
        raise Refusal("not_found", "That season has no entries.")
    ends = [later.created_at for later in board.seasons if later.id > board.season.id]
    hour = now().replace(minute=0, second=0, microsecond=0)
    until = min(hour, board.season.closes_at or hour, *([] if board.is_current else ends))
    return _svg(charts.best_over_time(board.records, until))


@router.get("/rules")
async def rules(request: Request) -> Response:
    board, values = request.state.board, {"rules": RULES, "free": uploads.FREE_AN_HOUR}
    return render(request, "rules.html", season=board.season, terms=board.terms, **values)


@router.get("/submit")
def submit_form(request: Request, site: CurrentSite, user: Member, dataset: str = "") -> Response:
    with site.database.read() as db:
        left, active = quotas.attempts_left(db, user.id), uploads.active_run(db, user.id)
    board = request.state.board
    choices = {tier.id: _choices(tier, board.terms) for tier in board.terms}
    values = {"season": board.season, "terms": board.terms, "left": left, "choices": choices}
    limit = {"max_bytes": MAX_SOURCE_BYTES, "too_large": uploads.TOO_LARGE}
    return render(request, "submit.html", chosen=dataset, active=active, **values, **limit)


def _choices(tier: Terms, terms: list[Terms]) -> dict[str, Hosted]:
    """Maps form values to a tier's datasets. A value is NAME, or TIER:NAME if an earlier tier has
    it.
    """
    earlier = {dataset.id for each in terms[: terms.index(tier)] for dataset in each.datasets}
    return {f"{tier.id}:{d.id}" if d.id in earlier else d.id: d for d in tier.datasets}


@router.form("/submit", page="/submit", too_large=uploads.TOO_LARGE)
def submit(request: Request, site: CurrentSite, user: Member, upload: Uploaded) -> Response:
    tier, _, dataset = upload.dataset.rpartition(":")
    upload = replace(upload, tier=tier or upload.tier, dataset=dataset)
    try:
        uuid = uploads.accept(site.database, user, upload)
    except uploads.Stopped as stopped:
        uuid = stopped.extra["submission_id"]
    return go(request, f"/runs/{uuid}")


@router.get("/runs")
def my_runs(request: Request, site: CurrentSite, user: Member, page: Page = 1) -> Response:
    with site.database.read() as db:
        own = Submission.user_id == user.id
        rows = views.listing(db, views.viewer_of(user), own, **window(page))
        left = quotas.attempts_left(db, user.id)
    return render(request, "runs.html", rows=rows, page=page, left=left)


@router.get("/runs/{uuid}")
def run(request: Request, site: CurrentSite, user: Member, uuid: str) -> Response:
    with site.database.read() as db:
        found = views.find(db, user, uuid)
        shown, source = views.detail(db, views.viewer_of(user), found), found.source.content
        seen = review.version(found) if user.organiser else None
    try:
        lines = source_text(source).removesuffix("\n").split("\n")
    except ValueError:
        lines = []
    whole = shown.report if isinstance(shown.report, Result) else None
    return render(request, "run.html", run=shown, whole=whole, lines=lines, seen=seen)


@router.get("/runs/{uuid}/source")
def source(site: CurrentSite, user: Member, uuid: str) -> Response:
    with site.database.read() as db:
        found = views.find(db, user, uuid)
        name = {"content-disposition": f'attachment; filename="model-{found.uuid[:8]}.py"'}
        return Response(found.source.content, media_type="application/octet-stream", headers=name)


@router.get("/runs/{uuid}/{chart}.svg")
def run_chart(
    site: CurrentSite,
    user: Member,
    uuid: str,
    chart: Literal["loss", "metric", "ladders"],
    name: str = "",
) -> Response:
    shown = submission(site, user, uuid)
    if chart == "metric" and shown.progress and shown.progress.metrics.get(name):
        return _svg(charts.loss(tuple(shown.progress.metrics[name])))
    if chart == "loss" and shown.progress and shown.progress.curve:
        return _svg(charts.loss(tuple(shown.progress.curve)))
    if chart == "ladders" and isinstance(shown.report, Result) and shown.report.ladders:
        lines = tuple(
            (
                LADDERS[name],
                tuple((t, score.accuracy) for t, score in ladder.rungs.items() if score),
            )
            for name, ladder in shown.report.ladders.items()
        )
        return _svg(charts.ladders(lines))
    raise Refusal("not_found", "This run has no such chart.")


@router.form("/runs/{uuid}/cancel", page="/runs/{uuid}")
def cancel_run(request: Request, site: CurrentSite, user: Member, uuid: str) -> Response:
    return go(request, f"/runs/{cancel(site, user, uuid).id}", "Cancelled.")
