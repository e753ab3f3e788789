"""The organisers' pages about records: the audit log, exports, backups and restoring."""

from pathlib import Path
from typing import get_args
from urllib.parse import urlencode

from fastapi import Depends, Request, Response, UploadFile
from fastapi.responses import FileResponse
from sqlalchemy import select

from kit_server import audit, backups, exports, review
from kit_server.refusal import Refusal, about, one_line
from kit_server.tables import AuditEntry, User
from kit_server.web.forms import Pages
from kit_server.web.site import CurrentSite, Organiser, Page, Text, go, organiser, render, window

MAX_BACKUP_BYTES = 10**9
TOO_LARGE = "The file is larger than 1 GB. Restore it on the server, with `kit admin restore`."
PAGE = "/admin/data"
_RESTORED = "Restored. What it replaced is the newest backup."
router = Pages(prefix="/admin", dependencies=[Depends(organiser)])


@router.get("/audit")
def audit_log(request: Request, site: CurrentSite, search: str = "", page: Page = 1) -> Response:
    with site.database.read() as db:
        entries = audit.latest(db, **window(page), containing=search)
        mentioned = {name for entry in entries for name in (entry.actor, entry.subject)}
        names = db.scalars(select(User.name).where(User.name.in_(mentioned)))
        people = {name: f"/admin/people?{urlencode({'search': name})}#accounts" for name in names}
    rows = [(each, people.get(each.actor), _subject_page(each, people)) for each in entries]
    return render(request, "admin/audit.html", rows=rows, page=page)


def _subject_page(entry: AuditEntry, people: dict[str, str]) -> str | None:
    """Returns the URL of the page about an audit entry's subject, if there is one.

    The action decides what kind of subject it is, since an account may be named like a run or
    season.
    """
    if entry.action in get_args(review.Action):
        return f"/runs/{entry.subject}"
    if entry.action in ("change", "reset", "undo reset"):
        number = entry.subject.rpartition(" ")[2]
        return f"/?season={number}" if number.isdigit() else f"/admin/{entry.subject}"
    return PAGE if entry.action in ("restore", "download backup") else people.get(entry.subject)


@router.get("/data")
def data(request: Request, site: CurrentSite) -> Response:
    values = {"seasons": request.state.board.seasons, "backups": backups.kept(site.database)}
    limit = {"max_bytes": MAX_BACKUP_BYTES, "too_large": TOO_LARGE}
    return render(request, "admin/data.html", **values, **limit)


@router.get("/export/{table}.{form}")
def export(
    site: CurrentSite, table: exports.Table, form: exports.Format, season: int | None = None
) -> Response:
    with site.database.read() as db:
        content = exports.export(db, table, form, season)
    stem = f"{table}-season-{season}" if season and table != "audit" else table
    name = {"content-disposition": f'attachment; filename="{stem}.{form}"'}
    kind = "text/csv" if form == "csv" else "application/json"
    return Response(content, media_type=kind, headers=name)


def _backup(site: CurrentSite, name: str) -> Path:
    for path in backups.kept(site.database):
        if path.name == name:
            return path
    raise Refusal("not_found", "There is no such backup.")


@router.form("/backups", page=PAGE)
def back_up(request: Request, site: CurrentSite) -> Response:
    return go(request, PAGE, f"Saved {backups.back_up(site.database).name}.")


@router.get("/backups/{name}")
def download_backup(site: CurrentSite, user: Organiser, name: str) -> Response:
    path = _backup(site, name)
    with site.database.write() as db:
        audit.record(db, user.name, "download backup", name)
    response = FileResponse(path, filename=name, headers={"cache-control": "no-store"})
    response.chunk_size = 2**20  # each chunk costs a switch to a worker thread
    return response


@router.form("/restore", page=PAGE)
def restore(request: Request, site: CurrentSite, user: Organiser, name: Text = "") -> Response:
    with about("name"):
        backups.restore(site.database, user.name, _backup(site, name))
    return go(request, PAGE, _RESTORED)


@router.form("/restore/file", page=PAGE, too_large=TOO_LARGE, max_bytes=MAX_BACKUP_BYTES)
def restore_file(
    request: Request, site: CurrentSite, user: Organiser, file: UploadFile
) -> Response:
    with about("file"):
        name = one_line(file.filename or "", "a file name", 255)
        backups.restore_from(site.database, user.name, file.file, name)
    return go(request, PAGE, _RESTORED)
