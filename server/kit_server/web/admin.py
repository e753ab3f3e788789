"""The organisers' pages. Each action is a call that `kit admin` makes too."""

from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Form, Request, Response, UploadFile
from fastapi.responses import FileResponse
from pydantic import BaseModel, Json

from kit_server import (
    accounts,
    audit,
    backups,
    board,
    carrying,
    exports,
    gpus,
    merging,
    queue,
    resets,
    review,
    seasons,
    views,
)
from kit_server.refusal import Refusal
from kit_server.tables import Review, Status, Submission
from kit_server.web.site import Here, Organiser, Page, go, organiser, render, window

Text = Annotated[str, Form()]
router = APIRouter(prefix="/admin", dependencies=[Depends(organiser)])
_CHANGED = {
    "ban": "is banned",
    "unban": "is not banned",
    "promote": "is an organiser",
    "demote": "is a participant",
    "credit": "is credited beside the leaderboard",
}


class SeasonForm(BaseModel):
    number: int
    seen: Json[dict[str, str]] | None = None  # the settings when the page was opened
    save: Literal["settings", "reset"]
    opens_at: str = ""
    closes_at: str = ""
    seconds: list[float]  # these two by tier
    daily: list[int]
    gpu: str = ""
    dataset: str = ""
    recipe: UploadFile | None = None
    reason: str = ""
    keep_key: bool = False
    carry_over: bool = False

    def changes(self) -> seasons.Changes:
        given: dict[seasons.Time, str] = {"opens_at": self.opens_at, "closes_at": self.closes_at}
        chosen = self.recipe if self.recipe and self.recipe.filename else None
        return seasons.Changes(
            times={name: seasons.parse_time(text and f"{text}Z") for name, text in given.items()},
            seconds=dict(zip(seasons.DAILY, self.seconds, strict=False)),
            daily=dict(zip(seasons.DAILY, self.daily, strict=False)),
            recipes=seasons.tried_recipe(self.dataset, chosen.file) if chosen else {},
            gpu=self.gpu,
        )


@router.get("")
def review_queue(request: Request, site: Here, page: Page = 1) -> Response:
    with site.database.read() as db:
        rows = views.listing(db, "organiser", Submission.review == "pending", **window(page))
        waiting = {"counts": queue.counts(db), "gpus": sorted(queue.gpus_wanted(db) - {""})}
        warnings = gpus.warnings(db)
    return render(request, "admin/review.html", rows=rows, page=page, warnings=warnings, **waiting)


@router.get("/runs")
def runs(
    request: Request,
    site: Here,
    name: str = "",
    tier: str = "",
    status: Status | Literal[""] = "",
    review: Review | Literal[""] = "",
    ranked: bool = False,
    page: Page = 1,
) -> Response:
    with site.database.read() as db:
        which = views.matching(db, name, tier=tier, status=status, review=review)
        rows = views.listing(db, "organiser", *which, ranked=ranked, **window(page))
    return render(request, "admin/runs.html", rows=rows, page=page, tiers=seasons.DAILY)


@router.post("/runs/{uuid}")
def act(
    request: Request,
    site: Here,
    user: Organiser,
    uuid: str,
    action: Annotated[review.Action, Form()],
    reason: Text = "",
    seen: Text = "",
) -> Response:
    with site.database.write() as db:
        found = views.find(db, user, uuid)
        if seen:
            review.require_version(found, action, seen)
        review.act(db, user.name, found, action, reason)
    return go(request, f"/runs/{found.uuid}", review.DONE[action])


@router.get("/people")
def people(request: Request, site: Here, search: str = "", page: Page = 1) -> Response:
    with site.database.read() as db:
        rows, credits = accounts.search(db, search, **window(page)), board.credits(db)
        return render(request, "admin/people.html", rows=rows, page=page, credits=credits)


@router.post("/people")
def invite(
    request: Request,
    site: Here,
    user: Organiser,
    name: Text = "",
    organiser: Annotated[bool, Form()] = False,
) -> Response:
    with site.database.write() as db:
        invited, key = accounts.invite(db, user.name, name, organiser=organiser)
    return render(request, "key.html", key=key, name=invited.name)


@router.post("/people/change")
def change_account(
    request: Request,
    site: Here,
    user: Organiser,
    action: Annotated[Literal["ban", "unban", "promote", "demote", "key", "credit"], Form()],
    name: Text = "",
    reason: Text = "",
) -> Response:
    with site.database.write() as db:
        target, key = accounts.named(db, name), None
        if target.id == user.id and action != "credit":
            raise Refusal("conflict", "That is your own account. Another organiser can change it.")
        match action:
            case "ban":
                review.ban(db, user.name, target, reason)
            case "unban":
                review.unban(db, user.name, target)
            case "promote" | "demote":
                accounts.set_role(db, user.name, target, organiser=action == "promote")
            case "credit":
                review.credit(db, user.name, target, reason)
            case "key":
                key = accounts.rotate(db, user.name, target)
    if key:
        return render(request, "key.html", key=key, name=target.name)
    return go(request, "/admin/people", f"{target.name} {_CHANGED[action]}.")


@router.post("/credits/{number}/withdraw")
def withdraw_credit(request: Request, site: Here, user: Organiser, number: int) -> Response:
    with site.database.write() as db:
        review.withdraw_credit(db, user.name, number)
    return go(request, "/admin/people", "The credit is withdrawn.")


@router.get("/season")
def season(request: Request, site: Here, page: Page = 1) -> Response:
    with site.database.read() as db:
        plan = carrying.plan(db, (current := seasons.current(db)).id)
        return render(
            request,
            "admin/season.html",
            season=current,
            seasons=seasons.every(db),
            hosted=seasons.recipes(db, current),
            seen=merging.settings(db, current),
            warnings=gpus.warnings(db),
            carried=plan.summary,
            rows=plan.lines[window(page)["offset"] :][: window(page)["limit"]],
            page=page,
        )


@router.post("/season")
def change_season(
    request: Request, site: Here, user: Organiser, form: Annotated[SeasonForm, Form()]
) -> Response:
    new_key = form.save == "reset" and not form.keep_key
    changes = seasons.with_tested_key(site.database, form.changes(), new_key=new_key)
    with site.database.write() as db:
        old = seasons.expected(db, form.number)
        if form.seen is not None:
            changes = merging.merged(db, old, changes, form.seen)
        if form.save == "settings":
            seasons.change(db, user.name, old, changes)
            notice = "The settings are saved."
        else:
            new = resets.reset(db, user.name, old, form.reason, changes, carry_over=form.carry_over)
            notice = f"The leaderboard is reset: season {new.id} has begun."
    return go(request, "/admin/season", notice)


@router.post("/season/undo")
def undo(request: Request, site: Here, user: Organiser, number: Annotated[int, Form()]) -> Response:
    with site.database.write() as db:
        back = resets.undo(db, user.name, seasons.expected(db, number))
    return go(request, "/admin/season", f"The reset is undone: season {back.id} is current again.")


@router.get("/audit")
def audit_log(request: Request, site: Here, page: Page = 1) -> Response:
    with site.database.read() as db:
        return render(request, "admin/audit.html", rows=audit.latest(db, **window(page)), page=page)


@router.get("/data")
def data(request: Request, site: Here) -> Response:
    return render(request, "admin/data.html", backups=backups.kept(site.database))


@router.get("/export/{table}.{form}")
def export(
    site: Here, table: exports.Table, form: exports.Format, season: int | None = None
) -> Response:
    with site.database.read() as db:
        content = exports.export(db, table, form, season)
    name = {"content-disposition": f'attachment; filename="{table}.{form}"'}
    kind = "text/csv" if form == "csv" else "application/json"
    return Response(content, media_type=kind, headers=name)


def _backup(site: Here, name: str) -> Path:
    for path in backups.kept(site.database):
        if path.name == name:
            return path
    raise Refusal("not_found", "There is no such backup.")


@router.post("/backups")
def back_up(request: Request, site: Here) -> Response:
    return go(request, "/admin/data", f"Saved {backups.back_up(site.database).name}.")


@router.get("/backups/{name}")
def download_backup(site: Here, user: Organiser, name: str) -> Response:
    path = _backup(site, name)
    with site.database.write() as db:
        audit.record(db, user.name, "download backup", name)
    response = FileResponse(path, filename=name, headers={"cache-control": "no-store"})
    response.chunk_size = 2**20  # each is a trip to a thread
    return response


@router.post("/restore")
def restore(request: Request, site: Here, user: Organiser, name: Text = "") -> Response:
    backups.restore(site.database, user.name, _backup(site, name))
    return go(request, "/admin/data", "Restored. What it replaced is the newest backup.")
