"""Every form acts once and shows its result, and a mistake keeps what was typed."""

import asyncio
import re
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest
from contests import TINY, Contest, Person, admin, listening, routes
from sqlalchemy import func, select
from visits import Visit

from kit_server import receipts
from kit_server.database import Database, DiskError
from kit_server.tables import Receipt, now
from kit_server.web import forms

FILE = {"file": ("model.py", TINY)}
DELAY = 0.1  # each way


def twin(person, app):
    """The same browser, as it is before it has had the first click's answer."""
    other = Person(app)
    other.cookies.update(person.cookies)
    return other


def token(person):
    return re.search('name="csrf" value="(.*?)"', person.get("/login").text)[1]


def state():
    runs = [(run["id"], run["state"], run["charged"]) for run in admin("runs")]
    return runs, admin("user", "list"), admin("audit")


def test_every_form_acts_once_for_two_clicks_at_two_servers_and_a_later_repeat(contest, ada):
    servers = [Contest(open_registration=True).app for _ in range(2)]
    olive, tried = contest.person("olive", organiser=True), set()
    entry = contest.enter(ada, 0.5)

    def click_twice(person, route, files=None, names=None, **fields):
        path, fields["csrf"] = route.format(**names or {}), token(person)
        clicks, logged = [twin(person, app) for app in servers], len(admin("audit"))
        with ThreadPoolExecutor() as pool:
            answers = list(pool.map(lambda one: one.post(path, data=fields, files=files), clicks))
        assert clicks[0].get("/account").status_code == clicks[1].get("/account").status_code
        assert len(admin("audit")) - logged <= 1
        person.cookies, after = clicks[1].cookies, state()
        answers.append(twin(person, servers[0]).post(path, data=fields, files=files))
        assert [answer.status_code for answer in answers] == [303] * 3
        assert len({answer.headers["location"] for answer in answers}) == 1
        assert person.get(answers[0].headers["location"]).status_code == 200
        assert state() == after
        tried.add(route)
        return answers[0]

    new = Person(contest.app)
    first = new.shown_key(click_twice(new, "/register", name="new"))
    second = new.shown_key(click_twice(new, "/account/key"))
    uuid = click_twice(new, "/submit", FILE).headers["location"].rpartition("/")[2]
    click_twice(new, "/runs/{uuid}/cancel", names={"uuid": uuid})
    click_twice(new, "/logout")
    assert new.form("/login", key=first).status_code == 401
    click_twice(new, "/login", key=second)
    assert len(admin("runs", "--user", "new")) == 1

    click_twice(olive, "/admin/runs/{uuid}", names={"uuid": entry}, action="regrade")
    click_twice(olive, "/admin/people", name="invited")
    Person(contest.app, olive.shown_key(click_twice(olive, "/admin/people/key", name="invited")))
    click_twice(olive, "/admin/people/change", name="ada", action="credit", reason="thanks")
    click_twice(olive, "/admin/credits/{number}/withdraw", names={"number": 1})
    click_twice(olive, "/admin/details", name="A contest")
    season = {"number": 1, "seconds": [60, 600, 3600], "daily": [60, 6, 1]}
    click_twice(olive, "/admin/season", **season, save="reset", reason="why")
    click_twice(olive, "/admin/season/undo", number=2)
    click_twice(olive, "/admin/backups")
    [backup] = (folder := contest.database.folder / "backups").iterdir()
    click_twice(olive, "/admin/restore", name=backup.name)
    click_twice(olive, "/admin/restore/file", {"file": ("mine.sqlite", backup.read_bytes())})
    assert len(list(folder.iterdir())) == 3
    posted = {path for method, path in routes(contest.app) if method == "POST"}
    assert tried == {path for path in posted if not path.startswith("/api/")}


def test_a_form_that_is_edited_after_going_back_acts_again(organiser):
    form = organiser.open("/admin/people")
    assert len({organiser.shown_key(form.send(name=name)) for name in ("one", "two", "one")}) == 2


def test_a_new_key_is_not_stored_and_only_its_makers_browser_sees_it_for_a_day(
    contest, organiser, bob, monkeypatch
):
    made = (form := organiser.open("/admin/people")).send(name="new")
    key, page = organiser.shown_key(made), made.headers["location"]
    stored = Path(admin("backup")["file"]).read_bytes()
    secrets = key[10:], page.rpartition("/")[2], *form.fields["csrf"][0].split(".")
    assert [secret for secret in secrets if secret.encode() in stored] == []

    elsewhere = Person(contest.app, organiser.key)
    assert elsewhere.get(page).status_code == 410
    assert elsewhere.post("/admin/people", data=form.fields | {"name": "new"}).status_code == 403
    (next_user := twin(organiser, contest.app)).form("/login", key=bob.key)
    assert next_user.get(page).status_code == 410

    with monkeypatch.context() as patch:
        patch.setattr(receipts, "now", lambda: now() + timedelta(days=1))
        assert organiser.get(page).status_code == 410
    assert key in organiser.get(page).text
    admin("user", "rotate", "new")
    assert "replaced by a newer one" in organiser.get(page).text

    monkeypatch.setattr(receipts, "now", lambda: now() + timedelta(days=1))
    bob.form("/logout")
    contest.stranger.form("/logout")  # which stores nothing
    with contest.database.read() as db:
        assert db.scalar(select(func.count()).select_from(Receipt)) == 1


@pytest.mark.database("sqlite")
def test_a_form_whose_receipt_is_lost_shows_its_key_and_is_not_repeated(ada, monkeypatch):
    form = ada.open("/account/key")
    monkeypatch.setattr(forms, "_record", lambda *_: None)
    monkeypatch.setattr(forms, "WAIT_SECONDS", 0)
    made = form.send()
    key, again = ada.shown_key(made), form.send()
    assert (again.status_code, "already sent that form" in again.text) == (409, True)
    assert ada.shown_key(made) == key


@pytest.mark.database("sqlite")
def test_a_form_sent_after_the_session_ended_says_so_and_leads_back_to_its_page(contest, ada):
    form = ada.open("/submit")
    Person(contest.app, ada.key).form("/logout")
    assert "so nothing was done" in ada.get(form.send(FILE).headers["location"]).text
    assert ada.form("/login", key=ada.key).headers["location"] == "/submit"


@pytest.mark.database("sqlite")
def test_signing_in_needs_no_room_on_the_disk(contest, ada, monkeypatch):
    def full(self):
        raise DiskError("The server's disk is full, so nothing was changed.")

    monkeypatch.setattr(Database, "write", full)
    person = Person(contest.app, ada.key)
    assert person.get("/runs").status_code == 200
    assert person.form("/account/key").status_code == 507


def mistake(answer):
    """The status, the field that is marked, and the message beside it."""
    field = re.search(r'name="(\w+)"[^>]* aria-invalid', answer.text)[1]
    return answer.status_code, field, re.search('id="mistake">(.*?)</p>', answer.text)[1]


@pytest.mark.database("sqlite")
def test_a_mistake_is_shown_beside_its_field_and_what_was_typed_is_kept(contest, ada, organiser):
    typed = {"dataset": "medium:hard-plain", "label": "my label", "force": "true"}
    answer = ada.open("/submit").send({"file": ("a.py", TINY.ljust(300_000))}, **typed)
    assert mistake(answer) == (413, "file", "The file is larger than 256 KiB.")
    for kept in ('"medium:hard-plain" selected', 'value="my label"', '"true" checked', "My runs"):
        assert kept in answer.text
    unread = ada.open("/submit").send({"file": ("a.py", bytes(2 * 10**6))})
    assert mistake(unread) == mistake(answer)

    form = organiser.open("/admin/people", "/admin/people/change")
    answer = form.send(name="ada", action="ban", reason=" ")
    assert mistake(answer) == (400, "reason", "Give a reason.")
    assert ('value="ada" list' in answer.text, '"ban" selected' in answer.text) == (True, True)
    assert mistake(form.send(name="nobody", action="ban", reason="why"))[:2] == (404, "name")
    assert mistake(organiser.open("/admin/people").send(name="ADA"))[:2] == (409, "name")
    wrong = contest.stranger.open("/login").send(key="kit_mistyped")
    assert (mistake(wrong)[:2], "kit_mistyped" in wrong.text) == ((401, "key"), False)
    upload = organiser.open("/admin/data", "/admin/restore/file")
    assert "is not a backup" in mistake(upload.send({"file": ("a", bytes(2 * 10**6))}))[2]


@pytest.mark.database("sqlite")
def test_a_corrected_season_form_reverts_no_other_organisers_change(organiser):
    form = organiser.open("/admin/season")
    admin("season", "set", "--daily", "hard=2")
    answer = form.send(save="settings", seconds=[30, 600, 3600], gpu="H100!")
    assert mistake(answer)[:2] == (400, "gpu")
    assert type(form)(organiser, answer.text, form.action).send(save="settings", gpu="").is_redirect
    easy, _, hard = admin("season", "show")["tiers"]
    assert (easy["training_seconds"], hard["daily_attempts"]) == (30, 2)


def distant(app, method):
    """Adds a round trip to each form. The first click's request of this method gets no answer
    until the second click has arrived."""

    async def delayed(scope, receive, send):
        async def send_late(message):
            if message["type"] == "http.response.start":
                await asyncio.sleep(DELAY)
                deadline = time.monotonic() + 10
                while scope["method"] == method and len(posts) % 2 and time.monotonic() < deadline:
                    await asyncio.sleep(0.02)
            await send(message)

        if scope.get("method") == "POST":
            posts.append(scope["path"])
            await asyncio.sleep(DELAY)
        await app(scope, receive, send_late if len(posts) % 2 else send)

    posts = []
    return delayed, posts


@pytest.mark.database("sqlite")
@pytest.mark.parametrize("held", ["POST", "GET"], ids=["before the answer", "after the redirect"])
def test_double_clicks_reloads_and_back_over_a_slow_network(contest, browser, held):
    def double_click(name):
        """Playwright's own second click would wait for the first one's page."""
        twice = "(button) => { button.click(); setTimeout(() => button.click(), 500) }"
        page.get_by_role("button", name=name).evaluate(twice)

    app, posts = distant(Contest(open_registration=True).app, held)
    with listening(app) as url:
        page = (
            visit := Visit(browser, url, permissions=["clipboard-read", "clipboard-write"])
        ).page
        page.goto("/login")
        visit.fill("Name", "ada")
        double_click("Create an account")
        old = page.locator("#key").inner_text()

        visit.follow("Account")
        visit.follow("Make a new key")
        double_click("Replace the key")
        key = page.locator("#key").inner_text()
        page.reload()
        visit.follow("Submit a file")
        page.go_back()
        visit.press("Copy the key")
        visit.sees("Copied")
        assert page.evaluate("navigator.clipboard.readText()") == key != old

        visit.follow("Submit a file")
        visit.choose(TINY)
        double_click("Submit")
        visit.sees("Number 1 in the queue")
    assert posts == ["/register"] * 2 + ["/account/key"] * 2 + ["/submit"] * 2
    assert Person(contest.app, key).left("easy") == 59
