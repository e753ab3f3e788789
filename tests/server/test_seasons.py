"""The board, resets, and what organisers can do."""

import csv
import io
import json
import re
import time
from datetime import timedelta

import pytest
from contests import (
    FORBIDDEN,
    OTHER,
    PASSED,
    SMALL_HARD,
    admin,
    cli,
    error,
    finding,
    result,
)
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kit.data import catalog
from kit.data.generate import generate
from kit.errors import UsageError
from kit.judge.gpu import Gpu
from kit.judge.launch import Host
from kit.judge.result import Check
from kit_server import accounts, board, gpus, queue, seasons, slots
from kit_server.contest import open_contest
from kit_server.engines import ThisMachine
from kit_server.tables import Source, Submission

RESET = ("season", "reset", "--reason", "a loophole", "--yes")
TERMS = {"seconds": [60, 600, 3600], "daily": [60, 6, 1]}


def task(contest, claim):
    with contest.database.read() as db:
        return slots.request_for(db, queue.held(db, claim))


def test_the_board_ranks_as_it_shows_with_ties_to_the_earlier_upload(contest, ada, bob):
    contest.change(daily={"hard": 9})
    contest.enter(bob, 0.9, "easy")
    ada.submit("hard"), bob.submit("hard")
    for claim in [contest.claim(), contest.claim()]:
        contest.report(claim, PASSED)
    first, second = contest.claim(), contest.claim()
    contest.report(second, result(0.123449))  # it ends first, and is better before rounding
    contest.report(first, result(0.123351))
    contest.enter(ada, 0.1234)
    contest.enter(ada, 0.05)
    assert contest.board() == [("ada", 0.1234), ("bob", 0.1234)]
    [top, _] = contest.stranger.get("/api/leaderboard").json()
    assert set(top) == {"rank", "submitter", "accuracy", "submitted_at"}
    assert re.findall("<bdi>(.*?)<", contest.stranger.get("/").text) == ["ada", "bob"]


ENTRY = st.tuples(
    st.integers(0, 3),
    st.sampled_from([None, 0.0, 0.1, 0.2, 0.3]),
    st.sampled_from(["none", "none", "approved", "pending", "disqualified"]),
    st.sampled_from(["hard", "hard", "easy"]),
)


@settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(ENTRY, max_size=15))
def test_the_board_and_its_history_match_a_plain_sort(contest, uploads):
    with contest.database.read() as db:  # never committed
        users = [accounts.register(db, str(number))[0] for number in range(4)]
        users[3].banned = True
        db.add(Source(sha256="", content=b""))
        same = dict.fromkeys(["sha256", "filename", "label", "dataset"], "")
        for who, accuracy, review, tier in uploads:
            own = {"user_id": users[who].id, "accuracy": accuracy, "review": review, "tier": tier}
            db.add(Submission(season_id=1, seconds=1, charged=True, **same, **own))
        db.flush()
        entries, records = board.entries(db, 1), board.records(db, 1)
    ranked = [
        (str(who), accuracy)
        for who, accuracy, review, tier in uploads
        if who != 3 and accuracy is not None and review in ("none", "approved") and tier == "hard"
    ]
    best = {}
    for name, accuracy in sorted(ranked, key=lambda entry: -entry[1]):
        best.setdefault(name, accuracy)
    assert [(entry["submitter"], entry["accuracy"]) for entry in entries] == list(best.items())
    rising = [a for i, (_, a) in enumerate(ranked) if all(a > b for _, b in ranked[:i])]
    assert [accuracy for _, accuracy in records] == rising


def test_review_disqualification_and_bans_keep_entries_off_the_board(contest, ada, bob):
    contest.change(daily={"hard": 9})
    contest.enter(ada, 0.1)
    held = contest.enter(ada, 0.9, source=OTHER, verdict="review", findings=[finding("too good")])
    contest.enter(bob, 0.5)
    assert contest.board() == [("bob", 0.5), ("ada", 0.1)]
    assert [run["id"] for run in admin("review")] == [held]
    assert "too good" in cli("admin", "show", held[:8]).stdout
    assert "class Model" in cli("admin", "show", held, "--source").stdout
    admin("approve", held)
    assert [run["score"] for run in admin("runs", "--ranked")] == [0.9, 0.5]
    assert (contest.board()[0], admin("review")) == (("ada", 0.9), [])
    with pytest.raises(UsageError, match="Give a reason"):
        admin("disqualify", held)
    admin("disqualify", held, "--reason", "a table")
    assert contest.board() == [("bob", 0.5), ("ada", 0.1)]
    assert ada.run(held)["review_reason"] == "a table"

    queued = bob.submit()
    admin("credit", "add", "bob", "the table trick")
    assert "the table trick" in contest.stranger.get("/").text
    admin("user", "ban", "BOB", "--reason", "two accounts")
    assert (contest.board(), admin("show", queued)["state"]) == ([("ada", 0.1)], "cancelled")
    assert "bob" not in contest.stranger.get("/").text
    assert bob.get("/api/me").status_code == bob.get("/runs").status_code == 403
    admin("user", "unban", "bob")
    admin("credit", "withdraw", admin("credit", "list")[0]["number"])
    assert contest.board()[0] == ("bob", 0.5)
    assert "the table trick" not in contest.stranger.get("/").text


def test_a_regrade_costs_nothing_blocks_nothing_and_leaves_one_result(contest, ada):
    contest.change(daily={"hard": 2})
    entry = contest.enter(ada, 0.3)
    admin("regrade", entry)
    with pytest.raises(UsageError, match="already queued"):
        admin("regrade", entry)
    claim = contest.start()
    assert ada.post(f"/api/submissions/{entry}/cancel").status_code == 409
    assert ada.post(f"/api/submissions/{ada.submit()}/cancel").is_success
    assert contest.board() == [("ada", 0.3)]
    contest.report(claim, result(0.2))
    admin("regrade", entry)
    contest.finish("the grader was killed")
    assert (contest.board(), ada.left("hard")) == ([("ada", 0.2)], 1)
    assert [run["stands"] for run in admin("show", entry)["history"]] == [False, True, False]
    admin("refund", entry)
    assert (contest.board(), ada.left("hard")) == ([("ada", 0.2)], 2)


def test_a_regrade_does_not_undo_a_disqualification(contest, ada):
    admin("disqualify", entry := contest.enter(ada, 0.3), "--reason", "a solver")
    admin("regrade", entry)
    contest.finish(result(0.4))
    assert contest.board() == []


def test_a_recheck_that_finds_something_goes_to_review(contest, ada, organiser):
    admin("recheck", entry := contest.enter(ada, 0.3))
    contest.report(contest.claim(), PASSED)
    assert contest.board() == [("ada", 0.3)]
    admin("recheck", entry)
    found = [finding("a new rule", "reject")]
    contest.report(contest.claim(), Check(status="rejected", verdict="reject", findings=found))
    assert (contest.board(), len(admin("review")), ada.run(entry)["score"]) == ([], 1, 0.3)
    assert "a new rule" in organiser.get(f"/runs/{entry}").text
    assert "a new rule" in cli("admin", "show", entry).stdout


def test_a_wrong_rejection_can_be_overruled(contest, ada):
    rejected = ada.upload("hard", FORBIDDEN).json()["submission_id"]
    admin("overrule", rejected)
    claim = contest.claim()
    assert task(contest, claim).no_checks
    contest.report(claim, result(0.3, verdict=None))
    assert contest.board() == [("ada", 0.3)]


def test_a_reset_starts_a_board_with_a_new_key_and_loses_nothing(contest, ada, bob):
    contest.enter(ada, 0.3)
    old_key, in_flight = admin("season", "key")["key"], bob.submit("hard")
    with pytest.raises(UsageError, match="--yes"):
        admin(*RESET[:-1])
    assert admin(*RESET, "--seconds", "hard=60")["season"] == 2
    claim = contest.start()
    assert (task(contest, claim).key, task(contest, claim).seconds) == (old_key, 3600)
    contest.report(claim, result(0.4))
    assert (contest.board(), contest.board(season=1)) == ([], [("bob", 0.4), ("ada", 0.3)])
    assert bob.run(in_flight)["season"] == 1
    assert "a loophole" in contest.stranger.get("/?season=1").text

    ada.submit("hard")
    new_key = task(contest, contest.start()).key
    assert new_key == admin("season", "key")["key"] != old_key
    admin(*RESET, "--keep-key")
    assert admin("season", "key")["key"] == new_key


def test_carrying_over_and_undoing(contest, ada, bob):
    contest.enter(ada, 0.3), contest.enter(bob, 0.4)
    before, key = contest.board(), admin("season", "key")
    admin(*RESET, "--carry-over")
    [carried] = bob.get("/api/submissions").json()
    assert (carried["carried_over"], carried["season"], bob.left("hard")) == (True, 2, 1)
    assert bob.post(f"/api/submissions/{bob.submit('hard')}/cancel").is_success
    for _ in range(2):
        contest.report(contest.claim(), PASSED)
    contest.report(contest.claim(), result(0.2))
    assert (contest.board(), ada.left("hard")) == ([("ada", 0.2)], 1)

    assert admin("season", "undo", "--yes")["season"] == 1
    assert (contest.board(), admin("season", "key"), ada.left("hard")) == (before, key, 0)
    assert (contest.board(season=2), bob.run(carried["id"])["state"]) == (
        [("ada", 0.2)],
        "cancelled",
    )
    with pytest.raises(UsageError, match="no reset to undo"):
        admin("season", "undo", "--yes")
    assert admin(*RESET)["season"] == 3


def test_a_second_click_does_not_reset_twice(organiser):
    form = {"number": 1, "save": "reset", "reason": "why not"} | TERMS
    assert [organiser.form("/admin/season", **form).status_code for _ in range(2)] == [303, 409]


def test_saving_never_shifts_the_deadline(contest, organiser, monkeypatch):
    monkeypatch.setenv("TZ", "KST-9")
    time.tzset()
    try:
        admin("season", "set", "--closes", "2099-09-01T08:59:30+09:00")
        for _ in range(2):
            page = organiser.get("/admin/season").text
            shown = re.search('name="closes_at" value="(.*?)"', page)[1]
            form = {"number": 1, "save": "settings", "closes_at": shown} | TERMS
            assert organiser.form("/admin/season", **form).status_code == 303
        assert admin(*RESET)["closes_at"] == "2099-08-31T23:59:30+00:00"
    finally:
        monkeypatch.undo()
        time.tzset()


def test_a_reset_reopens_a_season_that_has_closed(ada):
    admin("season", "set", "--closes", "2020-01-01T00:00Z")
    assert admin(*RESET)["closes_at"] is None
    assert ada.upload().is_success


def test_a_season_that_has_closed_is_reset_to_open_later(ada, organiser):
    closed = "--opens", "none", "--closes", "2020-01-01T00:00Z"
    admin("season", "set", *closed)
    new = admin(*RESET, "--opens", "2099-01-01T00:00Z")
    assert (new["opens_at"], new["closes_at"]) == ("2099-01-01T00:00:00+00:00", None)
    admin("season", "set", *closed)
    page = organiser.open("/admin/season")
    assert page.send(save="reset", reason="why", opens_at="2099-02-01T00:00").status_code == 303
    assert "Season 3 opens at 2099-02-01" in ada.upload().json()["detail"]
    assert admin("season", "show")["closes_at"] is None


def test_two_organisers_who_save_the_season_page_keep_both_changes(contest, organiser):
    second = contest.person("otto", organiser=True)
    one, two, three, four = (each.open("/admin/season") for each in [organiser, second] * 2)
    assert one.send(save="settings", closes_at="2099-01-01T00:00", gpu="H100").status_code == 303
    assert two.send(save="settings", daily=[60, 6, 2], gpu="NVIDIA H100").status_code == 303
    merged = admin("season", "show")
    assert (merged["closes_at"][:4], merged["gpu"]) == ("2099", "H100")
    assert [tier["daily_attempts"] for tier in merged["tiers"]] == [60, 6, 2]

    clash = three.send(save="settings", daily=[1, 6, 3])
    assert (clash.status_code, "changed hard attempts since" in clash.text) == (409, True)
    assert admin("season", "show") == merged
    assert four.send(save="reset", reason="why").status_code == 303
    assert admin("season", "show") == merged | {"season": 2, "reason": "why"}


def test_a_recipe_is_not_replaced_from_a_page_that_never_saw_it(organiser):
    pages = [organiser.open("/admin/season") for _ in range(2)]
    recipes = [SMALL_HARD.replace("rows = 20", f"rows = {rows}") for rows in (21, 22)]
    answers = [
        page.send({"recipe": ("a.toml", text)}, save="settings")
        for page, text in zip(pages, recipes, strict=True)
    ]
    assert [answer.status_code for answer in answers] == [303, 409]


def test_a_gpu_model_that_no_machine_has_is_a_warning(contest, ada, organiser, monkeypatch):
    def report(*names):
        hosts = [Host(isolation="bubblewrap", gpu=Gpu(name, "GPU-0", 0)) for name in names]
        gpus.report(contest.database, ThisMachine(hosts, contest.database.folder))

    def warned(model):
        return " ".join(admin("season", "set", "--gpu", model)["warnings"])

    assert "No server has reported" in warned("H100")
    report("NVIDIA H100 80GB HBM3")
    report("NVIDIA A100-SXM4-40GB")  # another server
    assert [warned(model) for model in ("any", "h100", "A100")] == [""] * 3
    said = (
        "No machine has a GPU of the model A10: the servers last reported NVIDIA A100-SXM4-40GB, "
    )
    assert said in cli("admin", "season", "set", "--gpu", "A10").stderr
    assert all(said in organiser.get(path).text for path in ("/admin", "/admin/season"))
    ada.submit()
    assert "Runs of another season wait" in admin(*RESET, "--gpu", "H100")["warnings"][0]

    monkeypatch.setattr(gpus, "FORGOTTEN", timedelta(0))
    report()
    assert "H100: the servers last reported no GPU" in warned("H100")


def test_wrong_settings_are_refused_whole(contest, ada, tmp_path):
    contest.enter(ada, 0.1)
    before = admin("season", "show")
    (recipe := tmp_path / "hard.toml").write_text(SMALL_HARD)
    (public := tmp_path / "public.toml").write_text('extends = "hard-practice"')
    for words, reason in [
        ("--closes 2099-01-01T00:00", "its zone"),
        ("--opens 2099-01-02T00:00Z --closes 2099-01-01T00:00Z", "open before"),
        ("--seconds easy=nan", "from 1"),
        ("--seconds easy", "easy=30"),
        ("--daily tough=1", "The tiers are"),
        ("--seconds hard=60", "part of a reset"),
        (f"--recipe hard={recipe}", "part of a reset"),
        (f"--recipe easy={recipe}", "tier easy"),
        (f"--recipe hard={public}", "tier hard"),
    ]:
        with pytest.raises(UsageError, match=reason):
            admin("season", "set", "--daily", "easy=1", *words.split())
    assert admin("season", "show") == before


def test_a_season_has_its_own_recipes(contest, ada, organiser):
    secret = 'description = "the law is x^2 + 3"\nlaw = "x^2 + 3"' + SMALL_HARD
    saved = b"\xef\xbb\xbf" + secret.replace("\n", "\r\n").encode()
    form = {"number": 1, "save": "reset", "reason": "new law", "dataset": "Hard"} | TERMS
    assert organiser.form("/admin/season", {"recipe": ("a.toml", saved)}, **form).status_code == 303
    ada.submit("hard")
    assert task(contest, contest.start()).recipe["law"] == "x^2 + 3"
    assert not any("+ 3" in ada.get(path).text for path in ("/api/tiers", "/rules", "/submit"))


def test_a_first_season_copies_the_bundled_recipes(home):
    with open_contest().read() as db:
        stored = {r.name: r.content for r in seasons.recipes(db, seasons.numbered(db, 1))}
    for name, content in stored.items():
        assert catalog.from_table(content) == catalog.read_recipe(catalog.bundled()[name])
    rebuilt = generate("easy", catalog.from_table(stored["easy"]), "public", lambda _: None)
    assert rebuilt.digest == catalog.load("easy").digest


def test_exports_have_the_scores_and_no_formula_or_key(contest, organiser):
    name = '=HYPERLINK("x"),김'
    contest.enter(person := contest.person(name), 0.25)
    person.submit(label="@SUM(1)")
    contest.finish(result(error=error()))
    printed = cli("admin", "export").stdout_bytes
    assert printed == organiser.get("/admin/export/submissions.csv").content
    scored, failed = csv.DictReader(io.StringIO(printed.decode("utf-8-sig")))
    assert (scored["submitter"], scored["accuracy"]) == (f"'{name}", "0.25")
    assert (failed["label"], failed["error_code"]) == ("'@SUM(1)", "exception")
    [top] = admin("export", "leaderboard")
    assert (top["submitter"], top["accuracy"]) == (name, 0.25)
    key = admin("season", "key")["key"]
    assert organiser.get("/admin/export/audit.csv?season=1").is_client_error
    log = admin("export", "audit")
    assert [entry["action"] for entry in log] == [
        "add organiser",
        "add participant",
        "read Hard key",
    ]
    assert key not in json.dumps([log, admin("export"), admin("season", "show")])
