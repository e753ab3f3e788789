"""What the pages tell a newcomer, a participant and an organiser."""

import html
import re
import time
from datetime import UTC, datetime

import pytest
from contests import FORBIDDEN, PASSED, TINY, admin, cli, error, result, until
from helpers import ROOT

from kit.data import catalog
from kit.errors import UsageError
from kit.judge.progress import Recorder
from kit.pages.text import as_on_a_terminal
from kit_server import queue, slots

on_sqlite = pytest.mark.database("sqlite")


def words(answer):
    return " ".join(html.unescape(re.sub("<[^>]*>", "", answer.text)).split())


@on_sqlite
def test_a_stranger_reaches_the_whole_manual_and_no_link_is_broken(contest):
    pages, links = {}, {"/"}
    while new := {link.partition("#")[0] for link in links} - set(pages):
        for path in new:
            pages[path] = answer = contest.stranger.get(path)
            assert answer.is_success or answer.headers["location"] == "/login", path
            if "html" in answer.headers.get("content-type", ""):
                assert not re.search("<[^>]* style=", answer.text)
                for link in re.findall('<(?:a|img)[^>]* (?:href|src)="(?!http)(.*?)"', answer.text):
                    links.add(str(answer.url.join(link)).removeprefix("http://testserver"))
    for path, _, anchor in (link.partition("#") for link in links):
        assert not anchor or f'id="{anchor}"' in pages[path].text, (path, anchor)
    assert {f"/manual/{path.stem}" for path in ROOT.glob("docs/*.md")} < set(pages)
    assert "kit login http://testserver" in words(pages["/manual/contest"])
    assert "torch, tqdm, triton" in words(pages["/start"])
    assert contest.stranger.get("/manual/..%2FREADME").status_code == 404


@on_sqlite
def test_the_starter_is_the_file_that_kit_new_writes(contest, tmp_path):
    cli("new", "--output", tmp_path / "model.py")
    assert contest.stranger.get("/starter/model.py").content == (tmp_path / "model.py").read_bytes()


def test_organisers_set_the_name_the_contact_and_the_install_source(contest, organiser):
    assert "for a copy of it" in words(contest.stranger.get("/start"))
    form = organiser.open("/admin/details")
    admin("details", "--contact", "help@example.org")  # another organiser, meanwhile
    form.send(name="Deep Cup", install="https://example.org/kit.whl?a=1&b=2")
    page = contest.stranger.get("/start")
    assert "pip install 'https://example.org/kit.whl?a=1&b=2'" in words(page)
    assert "How to enter · Deep Cup" in page.text
    assert 'href="mailto:help@example.org"' in contest.stranger.get("/missing").text
    with pytest.raises(UsageError, match="no command or option"):
        admin("details", "--install", "pip install .")
    assert admin("details", "--name", "")["name"] == "One Layer Deeper"


@pytest.mark.parametrize(("tier", "seconds"), [("easy", 60), ("medium", 600)])
def test_hards_twins_run_on_a_practice_quota_under_their_public_key(contest, ada, tier, seconds):
    offered = {each["id"]: str(each["datasets"]) for each in ada.get("/api/tiers").json()}
    for twin in ("hard-practice", "hard-plain", "hard-mini"):
        assert (f"'{twin}'" in offered[tier], twin in offered["hard"]) == (True, False)
    assert ada.upload("hard", dataset="hard-practice").status_code == 400
    assert ada.upload(tier, dataset="hard-v1").status_code == 400
    before, value = (
        ada.left(tier),
        {"easy": "hard-practice", "medium": "medium:hard-practice"}[tier],
    )
    page = ada.open("/submit").send({"file": ("a.py", TINY)}, dataset=value).headers["location"]
    claim = contest.start()
    with contest.database.read() as db:
        task = slots.request_for(db, queue.held(db, claim))
    assert (task.key, task.seconds) == (None, seconds)
    assert catalog.from_table(task.recipe) == catalog.read_recipe(
        catalog.bundled()["hard-practice"]
    )
    contest.report(claim, result(0.5))
    assert (ada.left(tier), ada.left("hard"), contest.board()) == (before - 1, 1, [])
    assert "The deepest T up to which" in words(ada.get(page))


@on_sqlite
@pytest.mark.parametrize(("opens", "closes"), [(2098, 2099), (2001, 2099), (2001, 2002)])
def test_the_rules_give_both_times(contest, opens, closes):
    times = {"opens_at": opens, "closes_at": closes}
    contest.change(times={name: datetime(year, 1, 2, tzinfo=UTC) for name, year in times.items()})
    page = contest.stranger.get("/rules").text
    assert [f"{year}-01-02 00:00 UTC" in page for year in (opens, closes)] == [True, True]


@on_sqlite
def test_submit_to_hard_selects_hard_even_after_signing_in(contest, ada):
    link = re.search('href="([^"]*)">Submit to Hard', contest.stranger.get("/").text)[1]
    contest.stranger.get(link)
    back = contest.stranger.form("/login", key=ada.key).headers["location"]
    assert re.findall('value="([^"]*)" selected', contest.stranger.get(back).text) == ["hard"]


@on_sqlite
def test_a_queued_run_says_what_cancelling_would_cost(contest, ada):
    page = f"/runs/{ada.submit()}"
    assert re.search("set aside.*gives the attempt back", words(ada.get(page)))
    contest.start()
    with contest.database.write() as db:
        queue.requeue(db)  # as a restart does
    assert re.search("in the queue.*the attempt stays spent", words(ada.get(page)))


@pytest.mark.parametrize(
    ("printed", "shown"),
    [
        ("\x1b[1;31mred\x1b[0m\r\nnext\n", "red\nnext\n"),
        ("\r 10%\r 50%\r100%\ndone", "100%\ndone"),
        ("step 1\rstep 2\r", "step 2"),
        ("\x1b]0;title\x07a\x1b[K", "a"),
    ],
)
def test_output_is_shown_as_a_terminal_would_leave_it(printed, shown):
    assert as_on_a_terminal(printed) == shown


@on_sqlite
def test_output_is_live_on_a_practice_run_and_never_on_hard(contest, ada, bob, organiser):
    def engine(task):
        (recorder := Recorder()).on_event(
            "the start\n" + "x" * 9000 + "\n\x1b[32mstep 31337\x1b[0m"
        )
        for _ in range(3):
            yield recorder.progress
        printed.add(task.dataset)
        while True:
            time.sleep(0.05)
            yield recorder.progress

    printed, runs = set(), [ada.submit("hard"), bob.submit("easy", dataset="hard-practice")]
    for claim in [contest.claim(), contest.claim()]:
        contest.report(claim, PASSED)
    with contest.slots(engine, 2):
        until(lambda: len(printed) == 2)
        page = words(bob.get(f"/runs/{runs[1]}"))
        assert re.search("Only the last 8,192 characters are kept. x+ step 31337 ", page)
        for person in (ada, organiser):  # nothing is even stored before the release
            assert "31337" not in person.get(f"/runs/{runs[0]}").text + str(person.run(runs[0]))


@on_sqlite
def test_error_pages_know_who_is_signed_in(ada):
    for path in ("/missing", "/runs/unknown", "/runs?page=0", "/register", "/admin"):
        answer = ada.get(path)
        assert (answer.is_client_error, "Account" in answer.text) == (True, True)


def test_a_banned_person_sees_why_and_can_sign_out(contest, ada):
    backup = admin("backup")["file"]
    admin("user", "ban", "ada", "--reason", "two accounts")
    admin("restore", backup, "--yes")
    for answer in (ada.get("/runs"), ada.get("/api/me"), ada.form("/login", key=ada.key)):
        assert (answer.status_code, "The reason: two accounts" in answer.text) == (403, True)
    ada.open("/account", "/logout").send()
    assert ada.get("/runs").headers["location"] == "/login"


def buttons(answer):
    return re.findall('name="action" value="\\w+">(.*?)<', answer.text)


@on_sqlite
def test_approve_is_offered_only_where_it_changes_something(contest, ada, organiser):
    rejected = ada.upload(source=FORBIDDEN).json()["submission_id"]
    assert "Approve" not in buttons(organiser.get(f"/runs/{rejected}"))
    with pytest.raises(UsageError, match="no score to approve"):
        admin("approve", rejected)
    lost = ada.submit()
    contest.finish(result(error=error("sandbox_failed", "it did not start", "start")))
    assert buttons(organiser.get(f"/runs/{lost}"))[0] == "Close the review"
    organiser.form(f"/admin/runs/{lost}", action="approve")
    assert "The review is closed. The run stays failed" in organiser.get(f"/runs/{lost}").text
    assert admin("review") == []


def found(organiser, **query):
    answer = organiser.get("/admin/runs", params=query)
    assert answer.status_code == 200
    return re.findall('href="/runs/(.*?)"', answer.text)


def test_organisers_find_runs_and_re_runs(contest, ada, bob, organiser):
    old = contest.enter(ada, 0.5)
    admin("season", "reset", "--reason", "why", "--yes")
    labelled = bob.submit(dataset="e1", label="Wide 100%", name="gru.py")
    contest.finish(result(0.1))
    for query in ("AD", old[:6].upper(), old):
        assert old in found(organiser, search=query)
    for query in ("wide", "%", "GRU", " bo "):
        assert found(organiser, search=query) == [labelled]
    assert found(organiser, name="bo") == found(organiser, dataset="e1", season="") == [labelled]
    assert found(organiser, season=1) == found(organiser, season=1, ranked=True) == [old]
    assert found(organiser, search="nobody") == found(organiser, status="active") == []

    admin("regrade", old)
    assert found(organiser, status="active") == [old]
    assert (organiser.run(old)["rerun"], ada.run(old)["rerun"]) == ("queued", None)


def test_the_audit_log_leads_to_runs_people_and_seasons_and_an_old_season_is_exported(
    contest, ada, organiser
):
    organiser.form(f"/admin/runs/{(uuid := contest.enter(ada, 0.5))}", action="approve")
    admin("season", "reset", "--reason", "why", "--yes")
    links = re.findall('href="([^"]*)"><bdi>', organiser.get("/admin/audit").text)
    olive, her = (f"/admin/people?search={name}#accounts" for name in ("olive", "ada"))
    assert links == ["/?season=2", olive, f"/runs/{uuid}", olive, her]
    assert "reset" not in words(organiser.get("/admin/audit", params={"search": uuid}))

    link = re.search(r'"([^"]*leaderboard.csv\?season=1)"', organiser.get("/admin/data").text)[1]
    export = organiser.get(link)
    assert "1,ada,0.5," in export.text
    assert "leaderboard-season-1.csv" in export.headers["content-disposition"]
