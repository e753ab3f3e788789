"""Organisers' decisions follow the file: through re-grades, uploads, resets and undoing them."""

import re
from dataclasses import replace

import pytest
from contests import FORBIDDEN, OTHER, PASSED, TINY, admin, cli, error, finding, result
from sqlalchemy import update

from kit.findings import CheckRecord
from kit.judge.result import Check
from kit_server import queue
from kit_server.tables import Submission

CARRY = ("season", "reset", "--reason", "a loophole", "--carry-over", "--yes")
OLD, NEW = finding("too good"), replace(finding("a table"), rule="residue_table")
FLAGGED = {"verdict": "review", "findings": [OLD]}


def rejection(*found):
    return Check(status="rejected", verdict="reject", findings=[*found])


def drain(contest, outcome):
    """Ends every queued stage with `outcome(run)`."""
    while True:
        with contest.database.write() as db:
            if not (run := queue.claim(db)):
                return
            claim, ending = run.claim, outcome(run)
        contest.report(claim, ending)


def graded(accuracy, **fields):
    return lambda run: PASSED if run.stage == "check" else result(accuracy, **fields)


def in_review():
    return sorted(run["submitter"] for run in admin("review"))


def test_a_reset_says_who_it_carries_and_keeps_every_decision(contest, organiser):
    names = "plain approved waiting overruled running crashed barred banned".split()  # noqa: SIM905
    people = {name: contest.person(name) for name in names}
    contest.enter(people["plain"], 0.1)
    admin("approve", contest.enter(people["approved"], 0.2, **FLAGGED))
    contest.enter(people["waiting"], 0.3, **FLAGGED)
    rejected = people["overruled"].upload("hard", FORBIDDEN).json()["submission_id"]
    stopped = Check.model_validate(admin("show", rejected)["check"])
    admin("overrule", rejected)
    contest.report(contest.claim(), result(0.4, verdict=None))
    contest.enter(people["crashed"], None, error=error())
    admin("disqualify", contest.enter(people["barred"], 0.9), "--reason", "a solver")
    contest.enter(people["banned"], 0.9)
    admin("user", "ban", "banned", "--reason", "two accounts")
    people["running"].submit("hard")
    contest.start()

    summary = "5 files of 5 entrants, leaving out 3 entrants"
    assert summary in organiser.get("/admin/season").text
    said = cli("admin", *CARRY).stderr
    assert summary in said
    assert re.findall(
        r"^(\w+) +(no|\w{8}) +(\w.*?) *$", re.sub(r"\b[0-9a-f]{8}\b", "carrying", said), re.M
    ) == [
        ("banned", "no", "banned"),
        ("barred", "no", "disqualified"),
        ("crashed", "no", "no scored file"),
        ("approved", "carrying", "on the board"),
        ("overruled", "carrying", "on the board"),
        ("plain", "carrying", "on the board"),
        ("running", "carrying", "being graded"),
        ("waiting", "carrying", "awaiting review"),
    ]

    def as_before(run):
        name = run.submission.user.name
        if run.stage == "check":
            return stopped if name == "overruled" else PASSED
        assert run.no_checks == (name == "overruled")
        again = {"verdict": "review", "findings": [finding("other figures")]}
        return result(0.5, **again if name in ("approved", "waiting") else {})

    for _ in range(2):  # at first, the files that the last reset carried are still queued
        admin(*CARRY)
        drain(contest, as_before)
        assert [name for name, _ in contest.board()] == [
            "plain",
            "approved",
            "overruled",
            "running",
        ]
        assert set(in_review()) == {"waiting"}
    admin("approve", admin("review")[-1]["id"])
    assert (len(contest.board()), len(contest.board(season=1)), in_review()) == (5, 4, [])


def test_an_entrant_keeps_their_ranked_file_beside_a_better_one_in_review(contest, ada):
    contest.change(daily={"hard": 9})
    contest.enter(ada, 0.3)
    for accuracy in (0.2, 0.6, 0.5):
        contest.enter(ada, accuracy, source=TINY + b"# %r" % accuracy, **FLAGGED)
    old = {run["source_sha256"]: run["score"] for run in admin("runs")}
    admin(*CARRY)
    assert [old[run["source_sha256"]] for run in admin("runs", "--active")] == [0.6, 0.3]
    drain(contest, lambda run: rejection(replace(NEW, verdict="reject")))
    assert [old[run["source_sha256"]] for run in admin("review") if run["season"] == 2] == [0.6]


@pytest.mark.parametrize(
    "new",
    [
        {"findings": [OLD, NEW]},
        {"findings": [replace(OLD, line=4)]},
        {"findings": [OLD], "checks": [CheckRecord("control", "incomplete", "it ran out", 1)]},
    ],
)
def test_an_approval_lasts_until_there_is_a_new_finding(contest, ada, bob, new):
    contest.change(daily={"hard": 9})
    admin("approve", entry := contest.enter(ada, 0.3, **FLAGGED))
    admin("recheck", entry)
    contest.report(contest.claim(), Check(status="passed", **FLAGGED))
    admin("regrade", entry)
    contest.finish(result(0.4, **FLAGGED))
    assert (contest.board(), in_review()) == ([("ada", 0.4)], [])
    contest.enter(ada, 0.5, **FLAGGED)
    contest.enter(ada, 0.9, source=OTHER, **FLAGGED), contest.enter(bob, 0.9, **FLAGGED)
    assert (contest.board(), in_review()) == ([("ada", 0.5)], ["ada", "bob"])

    admin("regrade", entry)
    contest.finish(result(0.6, verdict="review", **new))
    assert (contest.board(), admin("show", entry)["review"]) == ([("ada", 0.5)], "pending")


def test_closing_the_review_of_a_rejection_does_not_overrule_it(contest, ada):
    rejected = {"status": "rejected", "verdict": "reject", "findings": [finding("no", "reject")]}
    admin("approve", entry := contest.enter(ada, None, **rejected))
    admin("regrade", entry)
    claim = contest.start()
    with contest.database.read() as db:
        assert not queue.held(db, claim).no_checks
    contest.report(claim, result(**rejected))
    assert (contest.board(), in_review()) == ([], ["ada"])

    admin("overrule", entry)
    contest.report(contest.claim(), result(0.3, verdict=None))
    admin(*CARRY)
    drain(contest, lambda run: result(0.2, verdict=None) if run.no_checks else PASSED)
    assert (contest.board(), in_review()) == ([("ada", 0.2)], [])


def test_an_overruling_covers_only_the_findings_that_it_overruled(contest, ada):
    contest.change(daily={"hard": 9})
    entry = ada.upload("hard", FORBIDDEN).json()["submission_id"]
    admin("overrule", entry), admin("cancel", entry)
    assert ada.upload("hard", FORBIDDEN).status_code == 400
    admin("overrule", entry)
    contest.report(contest.claim(), result(0.3, verdict=None))
    again = ada.submit("hard", FORBIDDEN)
    contest.report(contest.claim(), result(0.4, verdict=None))
    assert contest.board() == [("ada", 0.4)]
    assert "has overruled the checks" in ada.get(f"/runs/{again}").text

    admin(*CARRY)
    known = Check.model_validate(admin("show", again)["check"]).findings
    contest.report(contest.claim(), rejection(*known, replace(NEW, verdict="reject")))
    assert (contest.board(), in_review(), admin("runs", "--active")) == ([], ["ada"], [])


@pytest.mark.parametrize("season", [1, 2])
def test_a_disqualification_reaches_every_copy_of_the_file(contest, ada, bob, season):
    contest.change(daily={"hard": 9})
    contest.enter(ada, 0.1, source=OTHER), contest.enter(ada, 0.2), contest.enter(ada, 0.3)
    contest.enter(bob, 0.4)  # the same bytes, which either may have copied from the other
    admin(*CARRY)
    drain(contest, graded(0.5))
    chosen = next(run for run in admin("runs", "--user", "ada") if run["season"] == season)
    admin("disqualify", chosen["id"], "--reason", "a solver")
    assert contest.board() == [("bob", 0.5)]
    refused = ada.upload("hard")
    assert (refused.status_code, ada.left("hard")) == (409, 9)
    assert "disqualified from Hard: a solver" in refused.json()["detail"]
    admin("season", "undo", "--yes")
    assert contest.board() == [("bob", 0.4), ("ada", 0.1)]

    assert "was disqualified: a solver" in cli("admin", "approve", chosen["id"]).stderr
    assert (contest.board()[1], contest.board(season=2)[0]) == (("ada", 0.3), ("ada", 0.5))


def test_undoing_keeps_a_disqualification_that_an_earlier_release_recorded(contest, ada):
    contest.enter(ada, 0.3)
    admin(*CARRY)
    with contest.database.write() as db:
        db.execute(update(Submission).filter_by(season_id=2).values(review="disqualified"))
    admin("season", "undo", "--yes")
    assert contest.board() == []


def test_a_decision_on_an_outdated_page_is_refused(contest, ada, organiser):
    entry = contest.enter(ada, 0.3, **FLAGGED)

    def page():
        return organiser.open(f"/runs/{entry}", f"/admin/runs/{entry}")

    before_the_finding = page()
    admin("recheck", entry)
    contest.report(contest.claim(), Check(status="passed", verdict="review", findings=[NEW]))
    assert "a new result or finding" in before_the_finding.send(action="approve").text
    before_the_decision = page()
    admin("disqualify", entry, "--reason", "a solver")
    refused = before_the_decision.send(action="approve")
    assert (refused.status_code, "now disqualified: a solver" in refused.text) == (409, True)
    assert contest.board() == []
    assert page().send(action="approve").status_code == 303
    assert contest.board() == [("ada", 0.3)]
