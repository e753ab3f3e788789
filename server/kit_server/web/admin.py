"""The organisers' pages about runs and settings. `kit admin` makes the same calls."""

from typing import Annotated, Literal, get_args

from fastapi import Depends, Form, Query, Request, Response, UploadFile
from pydantic import BaseModel, Field, Json
from sqlalchemy import select

from kit.data.catalog import MAX_RECIPE_BYTES
from kit_server import carrying, details, gpus, merging, queue, resets, review, seasons, views
from kit_server.refusal import Refusal, about
from kit_server.tables import Recipe, Review, Status, Submission
from kit_server.web.forms import Pages
from kit_server.web.site import CurrentSite, Organiser, Page, Text, go, organiser, render, window

router = Pages(prefix="/admin", dependencies=[Depends(organiser)])


class SeasonForm(BaseModel):
    number: int
    seen: Json[dict[str, str]] | None = None  # the settings when the page was opened
    save: Literal["settings", "reset"]
    opens_at: str = ""
    closes_at: str = ""
    seconds: list[float]  # `seconds` and `daily` have one value for each tier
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
        with about("recipe"):
            recipes = seasons.tried_recipe(self.dataset, chosen.file) if chosen else {}
        return seasons.Changes(
            times={name: seasons.parse_time(text and f"{text}Z") for name, text in given.items()},
            seconds=dict(zip(seasons.DAILY, self.seconds, strict=False)),
            daily=dict(zip(seasons.DAILY, self.daily, strict=False)),
            recipes=recipes,
            gpu=self.gpu,
        )


class DetailsForm(BaseModel):
    seen: Json[dict[str, str]] = {}  # the details when the page was opened
    name: str = ""
    contact: str = ""
    install: str = ""


class Search(BaseModel):
    search: str = ""
    name: str = ""  # show only this account's runs
    tier: str = ""
    dataset: str = ""
    season: Annotated[int, Field(ge=1, lt=2**31)] | Literal[""] = ""
    status: Status | Literal[""] = ""
    review: Review | Literal[""] = ""
    ranked: bool = False
    page: Page = 1


@router.get("")
def review_queue(request: Request, site: CurrentSite, page: Page = 1) -> Response:
    with site.database.read() as db:
        rows = views.listing(db, "organiser", Submission.review == "pending", **window(page))
        waiting = {"counts": queue.counts(db), "gpus": sorted(queue.gpus_wanted(db) - {""})}
        warnings = gpus.warnings(db)
    return render(request, "admin/review.html", rows=rows, page=page, warnings=warnings, **waiting)


@router.get("/runs")
def runs(request: Request, site: CurrentSite, asked: Annotated[Search, Query()]) -> Response:
    columns = asked.model_dump(include={"tier", "dataset", "status", "review"})
    with site.database.read() as db:
        which = views.matching(db, "", season_id=asked.season, **columns)
        which += [views.containing(asked.search)] if asked.search.strip() else []
        if asked.name:
            try:
                which += views.matching(db, asked.name)
            except Refusal:  # it is not an account's whole name
                which.append(views.containing(asked.name))
        board = (asked.season or request.state.board.season.id) if asked.ranked else None
        rows = views.listing(db, "organiser", *which, board_of=board, **window(asked.page))
        datasets = list(db.scalars(select(Recipe.name).group_by(Recipe.name).order_by(Recipe.name)))
    choices = {
        "tier": list(seasons.DAILY),
        "dataset": datasets,
        "season": [season.id for season in request.state.board.seasons],
        "status": get_args(Status),
        "review": get_args(Review),
    }
    return render(request, "admin/runs.html", rows=rows, asked=asked, choices=choices)


@router.form("/runs/{uuid}", page="/runs/{uuid}")
def act(
    request: Request,
    site: CurrentSite,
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
    return go(request, f"/runs/{found.uuid}", review.confirmation(action, found))


@router.get("/season")
def season(request: Request, site: CurrentSite, page: Page = 1) -> Response:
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
            max_bytes=MAX_RECIPE_BYTES,
        )


@router.form("/season", page="/admin/season")
def change_season(
    request: Request, site: CurrentSite, user: Organiser, form: Annotated[SeasonForm, Form()]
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


@router.form("/season/undo", page="/admin/season")
def undo(
    request: Request, site: CurrentSite, user: Organiser, number: Annotated[int, Form()]
) -> Response:
    with site.database.write() as db:
        back = resets.undo(db, user.name, seasons.expected(db, number))
    return go(request, "/admin/season", f"The reset is undone: season {back.id} is current again.")


@router.get("/details")
def details_form(request: Request) -> Response:
    return render(request, "admin/details.html", longest=details.LONGEST)


@router.form("/details", page="/admin/details")
def change_details(
    request: Request, site: CurrentSite, user: Organiser, form: Annotated[DetailsForm, Form()]
) -> Response:
    """Saves only the edited details, so that a stale page undoes no other organiser's change."""
    typed = form.model_dump(exclude={"seen"})
    edited = {name: text for name, text in typed.items() if text != form.seen.get(name)}
    with site.database.write() as db:
        details.change(db, user.name, **edited)
    return go(request, "/admin/details", "The details are saved.")
