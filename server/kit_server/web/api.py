"""The official HTTP API, plus the kit's own routes to register, replace a key and cancel."""

from typing import Annotated

from fastapi import APIRouter, Body, Depends, Form, Query, Response, UploadFile
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel

from kit_server import accounts, quotas, seasons, uploads, views
from kit_server.board import Entry
from kit_server.tables import Submission, User
from kit_server.web.site import Caller, CurrentSite


class Problem(BaseModel):
    detail: str


class Accepted(BaseModel):
    submission_id: str
    run_id: str
    status: str
    tier: str
    dataset_id: str
    queue_position: int | None
    remaining_attempts_today: int
    status_url: str
    html_url: str


class Me(BaseModel):
    display_name: str
    github_login: str | None
    email: None = None  # the server collects no email addresses
    api_key_prefix: str
    status: str = "active"
    organiser: bool
    remaining_attempts_today: dict[str, int]


class Key(BaseModel):
    api_key: str


router = APIRouter(responses={"4XX": {"model": Problem}})


def _upload(
    file: UploadFile,
    tier: Annotated[str, Form()] = "",
    dataset: Annotated[str, Form()] = "",
    label: Annotated[str, Form()] = "",
    force: Annotated[bool, Form()] = False,
) -> uploads.Upload:
    name = file.filename or ""
    return uploads.Upload(
        source=file.file.read(), filename=name, tier=tier, dataset=dataset, label=label, force=force
    )


Uploaded = Annotated[uploads.Upload, Depends(_upload)]


@router.get("/api/leaderboard", response_model=list[Entry])
async def leaderboard(site: CurrentSite, season: int | None = None) -> Response:
    board = await site.look_up(site.boards.get, season)
    return Response(board.json, media_type="application/json")


@router.get("/healthz")
def health(site: CurrentSite) -> dict[str, str]:
    with site.database.read() as db:
        seasons.current(db)
    return {"status": "ok"}


@router.get("/api/tiers")
async def tiers(site: CurrentSite) -> list[seasons.Terms]:
    return (await site.look_up(site.boards.get, None)).terms


@router.post("/api/submissions", status_code=202)
def submit(site: CurrentSite, user: Caller, upload: Uploaded) -> Accepted:
    uuid = uploads.accept(site.database, user, upload)
    with site.database.read() as db:
        shown = views.summary(db, "submitter", views.find(db, user, uuid))
        left = quotas.attempts_left(db, user.id)[shown.tier]
    return Accepted(
        submission_id=shown.id,
        remaining_attempts_today=left,
        status_url=f"/api/submissions/{shown.id}",
        html_url=f"/runs/{shown.id}",
        **shown.model_dump(include={"run_id", "status", "tier", "dataset_id", "queue_position"}),
    )


@router.get("/api/submissions")
def submissions(
    site: CurrentSite,
    user: Caller,
    active: bool = True,
    limit: Annotated[int | None, Query(ge=1, le=10**6)] = None,
) -> list[views.SubmissionSummary]:
    which = [Submission.user_id == user.id] + [Submission.status == "active"] * active
    with site.database.read() as db:
        return views.listing(db, views.viewer_of(user), *which, limit=limit)


@router.get("/api/submissions/{uuid}")
def submission(site: CurrentSite, user: Caller, uuid: str) -> views.SubmissionDetail:
    with site.database.read() as db:
        return views.detail(db, views.viewer_of(user), views.find(db, user, uuid))


@router.get("/api/submissions/{uuid}/metrics", response_class=PlainTextResponse)
def metrics(site: CurrentSite, user: Caller, uuid: str) -> Response:
    return Response(views.metrics(submission(site, user, uuid)), media_type="application/x-ndjson")


@router.post("/api/submissions/{uuid}/cancel")
def cancel(site: CurrentSite, user: Caller, uuid: str) -> views.SubmissionDetail:
    with site.database.write() as db:
        uploads.cancel(db, user, views.find(db, user, uuid))
    return submission(site, user, uuid)


@router.get("/api/me")
def me(site: CurrentSite, user: Caller) -> Me:
    with site.database.read() as db:
        left = quotas.attempts_left(db, user.id)
    return Me(
        display_name=user.name,
        github_login=user.github_login,
        api_key_prefix=user.key_prefix,
        organiser=user.organiser,
        remaining_attempts_today=left,
    )


@router.post("/api/me/key")
def rotate(site: CurrentSite, user: Caller) -> Key:
    with site.database.write() as db:
        return Key(api_key=accounts.rotate(db, user.name, db.get_one(User, user.id)))


@router.post("/api/accounts", status_code=201)
def register(site: CurrentSite, name: Annotated[str, Body(embed=True)]) -> Key:
    site.require_open_registration()
    with site.database.write() as db:
        return Key(api_key=accounts.register(db, name)[1])
