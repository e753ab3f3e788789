"""Who may do what, on every route; accounts and keys; and text that must stay text."""

import hashlib
import json
import re
from pathlib import Path

import pytest
import schemathesis
from contests import (
    TINY,
    Contest,
    Person,
    admin,
    error,
    finding,
    listening,
    result,
    routes,
)
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from mock_github import SECRET, github

from kit_server import accounts
from kit_server.web.site import GitHub

# The status for a stranger, another participant, the owner and an organiser.
ANYONE = 200, 200, 200, 200
KEY = 401, 200, 200, 200
OWN_KEY = 401, 404, 200, 200
MEMBER = "login", 200, 200, 200
OWN = "login", 404, 200, 200
ADMIN = "login", 403, 403, 200
ADMIN_FORM = "login", 403, 403, 303
SEASON = {"number": 1, "save": "reset", "reason": "a", "seconds": [60] * 3, "daily": [9] * 3}
EXPECTED = {
    "GET /": ANYONE,
    "GET /best.svg": ANYONE,
    "GET /rules": ANYONE,
    "GET /start": ANYONE,
    "GET /starter": ANYONE,
    "GET /starter/model.py": ANYONE,
    "GET /manual": ANYONE,
    "GET /manual/{name}": ANYONE,
    "GET /login": ANYONE,
    "GET /healthz": ANYONE,
    "GET /openapi.json": ANYONE,
    "GET /api/leaderboard": ANYONE,
    "GET /api/tiers": ANYONE,
    "GET /auth/github": (404,) * 4,
    "GET /auth/github/callback": (404,) * 4,
    "POST /api/accounts": (403,) * 4,
    "POST /register": (403,) * 4,
    "POST /login": (401,) * 4,
    "GET /api/me": KEY,
    "GET /api/submissions": KEY,
    "GET /api/submissions/{uuid}": OWN_KEY,
    "GET /api/submissions/{uuid}/metrics": OWN_KEY,
    "POST /api/submissions/{uuid}/cancel": (401, 404, 409, 409),
    "POST /api/submissions": (401, 202, 202, 202),
    "GET /account": MEMBER,
    "GET /account/key": MEMBER,
    "GET /keys/{ticket}": ("login", 410, 410, 410),
    "GET /submit": MEMBER,
    "POST /submit": ("login", 409, 409, 409),
    "GET /runs": MEMBER,
    "GET /runs/{uuid}": OWN,
    "GET /runs/{uuid}/source": OWN,
    "GET /runs/{uuid}/{chart}.svg": OWN,
    "POST /runs/{uuid}/cancel": ("login", 404, 409, 409),
    "GET /admin": ADMIN,
    "GET /admin/runs": ADMIN,
    "GET /admin/people": ADMIN,
    "GET /admin/people/key": ADMIN,
    "GET /admin/details": ADMIN,
    "GET /admin/season": ADMIN,
    "GET /admin/audit": ADMIN,
    "GET /admin/data": ADMIN,
    "GET /admin/export/{table}.{form}": ADMIN,
    "GET /admin/backups/{name}": ADMIN,
    "POST /admin/runs/{uuid}": ADMIN_FORM,
    "POST /admin/people": ADMIN_FORM,
    "POST /admin/people/key": ADMIN_FORM,
    "POST /admin/details": ADMIN_FORM,
    "POST /admin/people/change": ADMIN_FORM,
    "POST /admin/credits/{number}/withdraw": ADMIN_FORM,
    "POST /admin/season": ADMIN_FORM,
    "POST /admin/season/undo": ADMIN_FORM,
    "POST /admin/backups": ADMIN_FORM,
    "POST /admin/restore": ADMIN_FORM,
    "POST /admin/restore/file": ("login", 403, 403, 400),
    "POST /account/key": ("login", 303, 303, 303),
    "POST /api/me/key": KEY,
    "POST /logout": (303,) * 4,
}


def test_every_route_as_a_stranger_another_participant_the_owner_and_an_organiser(
    contest, ada, bob, organiser
):
    assert sorted(tuple(route.split()) for route in EXPECTED) == routes(contest.app)
    contest.enter(ada, 0.5)
    names = {"uuid": contest.enter(ada, 0.5, "medium"), "chart": "loss", "number": 1}
    names |= {"table": "submissions", "form": "csv", "ticket": "unknown"}
    names["name"] = admin("backup")["file"].rpartition("/")[2]
    forms = {
        "/admin/runs/{uuid}": {"action": "refund"},
        "/admin/people": {"name": "newcomer"},
        "/admin/people/key": {"name": "newcomer"},
        "/admin/people/change": {"name": "ada", "action": "credit", "reason": "thanks"},
        "/admin/season": SEASON,
        "/admin/season/undo": {"number": 2},
        "/admin/restore": {"name": names["name"]},
    }

    def status(person, method, route):
        path = route.replace("/manual/{name}", "/manual/contract").format(**names)
        files = {"file": ("model.py", TINY)}
        if method == "GET":
            answer = person.get(path, params={"name": "ada"})
        elif route == "/api/accounts":
            answer = person.post(path, json={"name": "newcomer"})
        elif route.startswith("/api/"):
            assert (
                Person(contest.app).post(path, files=files, headers=cookie(person)).status_code
                == 401
            )
            answer = person.post(path, files=files)
        else:
            fields = forms.get(route, {})
            for forged in ({}, {"csrf": "é"}):
                assert person.post(path, data=fields | forged, files=files).status_code == 403
            answer = person.form(path, files, **fields)
        if (method, route) == ("POST", "/account/key") and person.key:
            person.headers["Authorization"] = f"Bearer {person.shown_key(answer)}"
        assert "default-src 'none'" in answer.headers["content-security-policy"]
        assert answer.headers["cache-control"] == "no-store"
        return "login" if answer.headers.get("location") == "/login" else answer.status_code

    people = contest.stranger, bob, ada, organiser
    found = {route: tuple(status(one, *route.split()) for one in people) for route in EXPECTED}
    assert found == EXPECTED


def test_signing_out_ends_a_copied_cookie(contest, ada, bob):
    def copy_is_signed_in():
        return Person(contest.app).get("/account", headers=copied).is_success

    copied = cookie(ada)
    bob.form("/logout")
    assert copy_is_signed_in()
    ada.form("/logout")
    assert not copy_is_signed_in()
    assert Person(contest.app, ada.key).get("/account").is_success
    assert not copy_is_signed_in()


def cookie(person):
    return {"cookie": f"kit_session={person.cookies.get('kit_session')}"}


def test_keys_are_stored_hashed_and_a_new_one_ends_the_old_and_its_sessions(contest, ada):
    stored = Path(admin("backup")["file"]).read_bytes()
    assert hashlib.sha256(ada.key.encode()).hexdigest().encode() in stored
    assert ada.key[10:].encode() not in stored
    second = ada.post("/api/me/key").json()["api_key"]
    assert (ada.get("/api/me").status_code, ada.get("/runs").status_code) == (401, 303)
    again = Person(contest.app, second)
    third = admin("user", "rotate", "ada")["api_key"]
    assert again.get("/api/me").status_code == 401
    assert Person(contest.app, third).get("/api/me").json()["api_key_prefix"] == third[:10]


def test_rights_follow_the_account_at_once(ada):
    for change, status in (("promote", 200), ("demote", 403)):
        admin("user", change, "ada")
        assert ada.get("/admin").status_code == status


def test_open_registration_has_unique_names_and_a_limit(contest, monkeypatch):
    monkeypatch.setattr(accounts, "REGISTRATIONS_AN_HOUR", 2)
    stranger = Contest(open_registration=True).stranger

    def register(name):
        body = {
            "content": json.dumps({"name": name}),
            "headers": {"content-type": "application/json"},
        }
        return stranger.post("/api/accounts", **body).status_code

    names = ["Ada  L", "ada l ", "\uff21da L", "", "a\u202eb", "\ud800", "x" * 49, "김", "third"]
    assert list(map(register, names)) == [201, 409, 409, 400, 400, 400, 400, 201, 429]
    assert [user["role"] for user in admin("user", "list")] == ["participant"] * 2


def test_signing_in_with_a_mock_github(contest, organiser):
    provider = github(profile := {"id": 7, "login": "olive"})

    def sign_in(change=lambda back: back):
        person = Person(app)
        there = Person(provider).get(person.get("/auth/github").headers["location"])
        return person.get(change(there.headers["location"])).status_code, person

    with listening(provider) as url:
        app = Contest(github=GitHub(client_id="id", client_secret=SECRET, url=url, api_url=url)).app
        status, person = sign_in()
        assert (status, person.get("/runs").status_code) == (303, 200)
        assert person.get("/admin").status_code == 403  # a namesake is not the organiser
        profile["login"] = "renamed"
        assert "renamed" in sign_in()[1].get("/account").text
        [_, newcomer] = admin("user", "list")
        for old, new in (("good", "bad"), ("state=", "state=x"), ("code=", "error=")):
            status, person = sign_in(lambda back, old=old, new=new: back.replace(old, new))
            assert (status, person.get("/runs").status_code) == (400, 303)
        admin("user", "ban", newcomer["name"], "--reason", "spam")
        assert sign_in()[0] == 403


def test_markup_stays_text_on_every_page(contest):
    markup = "\"'><script>x</script>{{7*7}}"
    person = contest.person(markup, organiser=True)
    contest.enter(person, 0.5)
    uuid = person.submit(
        source=TINY + f"# {markup}\u202e".encode(), name="<script>.py", label=markup
    )
    said = {"notes": [markup], "output": markup, "findings": [finding(markup)]}
    contest.finish(result(error=error(message=markup), **said))
    admin("disqualify", uuid, "--reason", markup)
    admin("credit", "add", markup, markup)
    admin("season", "reset", "--reason", markup, "--yes")
    admin("details", "--name", markup, "--contact", f"https://{markup}", "--install", markup)
    pages = [path for method, path in routes(contest.app) if method == "GET"]
    answers = [
        person.get(
            path.replace("{uuid}", uuid), params={"season": 1, "search": markup, "name": markup}
        )
        for path in pages
    ]
    answers.append(person.form("/submit", {"file": ("a.py", TINY)}, dataset=markup, label=markup))
    shown = [answer.text for answer in answers if "html" in answer.headers["content-type"]]
    assert sum("&lt;script&gt;x" in page for page in shown) >= 9
    assert not [page for page in shown if "<script>" in page or "\u202e" in page]
    assert not re.search(r'(src|href)="(https?:)?//(?!&#34;)', "".join(shown))  # but the contact


FIELDS = "name key action reason number save opens_at closes_at seconds daily dataset label tier"
WORDS = "1 0 -1 1e999 nan ban credit refund regrade settings reset hard 9999-12-31T23:59 0001-01-01"
VALUE = st.text(max_size=8) | st.sampled_from([*WORDS.split(), "9" * 30, "\0"])


def test_no_form_or_query_gives_a_server_error(contest, ada, organiser):
    """The pages are not in the OpenAPI schema, so Schemathesis does not reach them."""
    uuid = contest.enter(ada, 0.5)
    skipped = ("/api/", "/logout", "/account/key", "/login")
    pages = [route for route in routes(contest.app) if not route[1].startswith(skipped)]

    @settings(max_examples=300, derandomize=True, deadline=None, database=None)
    @given(
        st.sampled_from(pages),
        st.dictionaries(
            st.sampled_from([*FIELDS.split(), "page", "season", "recipe", "seen", "search"]), VALUE
        ),
        st.sampled_from([uuid, "1", "9" * 30, "%00"]),
    )
    def ask(route, fields, word):
        path = re.sub("{.*?}", word, route[1])
        if route[0] == "GET":
            assert organiser.get(path, params=fields).status_code < 500
        else:
            base = SEASON | {"save": "settings", "name": "ada"}
            assert organiser.form(path, **base | fields).status_code < 500

    ask()


@pytest.mark.parametrize("signed_in", [False, True])
def test_schemathesis_finds_no_server_error(contest, signed_in):
    contest = Contest(open_registration=True)
    uuid = contest.enter(person := contest.person("ada"), 0.5, "easy")
    schema = schemathesis.openapi.from_asgi("/openapi.json", contest.app)
    schema.config.generation.update(modes=list(schemathesis.GenerationMode))
    checks = [schemathesis.checks.not_a_server_error]
    operations = [found.ok() for found in schema.get_all_operations()]
    assert len(operations) == 11
    for operation in sorted(operations, key=lambda operation: operation.path == "/api/me/key"):
        cases = st.one_of(
            operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode
        )

        @settings(
            max_examples=30 if signed_in else 5,
            derandomize=True,
            deadline=None,
            database=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(cases, st.booleans())
        def ask(case, real):
            if real and "{uuid}" in case.path:
                case.path_parameters["uuid"] = uuid
            headers = {"Authorization": f"Bearer {person.key}"} if signed_in else {}
            case.call_and_validate(headers=headers, checks=checks)

        ask()
