"""The two journeys, in Chromium."""

import os
import threading

import pytest
from contests import (
    FORBIDDEN,
    PASSED,
    TINY,
    Contest,
    Person,
    admin,
    error,
    finding,
    listening,
    result,
)
from playwright.sync_api import expect
from visits import Visit

from kit.findings import BusyLine, CheckRecord
from kit.judge.progress import Progress
from kit_server.contest import URL_VARIABLE


@pytest.mark.database("sqlite")
def test_a_participants_journey(contest, browser):
    contest, trained = Contest(open_registration=True), threading.Event()
    contest.change(seconds={"hard": 1})
    admin(
        "details", "--contact", "help@example.org", "--install", "git+https://example.org/kit.git"
    )
    curve = [(40 * i, i / 4, 0.2 + 25 / (10 + i)) for i in range(1, 99)]

    def engine(task):
        while task.dataset == "easy" and not task.check_only and not trained.wait(0.1):
            yield Progress(phase="train", done=0.4, curve=curve, output="\x1b[1mepoch 1\rso far")
        yield PASSED if task.check_only else result(0.1234, output="printed by the model")

    with listening(contest.app) as url:
        visit = Visit(browser, url)
        visit.page.goto("/")
        visit.sees("Nobody is on this board")
        visit.follow("How to enter")
        visit.sees("pip install git+https://example.org/kit.git")
        visit.inspect("start")
        visit.follow("The contract")
        visit.inspect("contract")
        visit.follow("Rules")
        visit.inspect("rules")
        visit.follow("Submit")
        visit.inspect("login")
        visit.fill("Name", "Ada <b>")
        visit.press("Create an account")
        key = visit.page.locator("#key").inner_text()
        visit.inspect("key")

        visit.upload(FORBIDDEN, "hard")
        visit.sees("no attempt")
        visit.inspect("rejected")
        visit.upload(TINY, "medium")
        visit.sees("Number 1 in the queue")
        visit.upload(TINY, "easy")
        visit.sees("One run at a time")
        visit.choose(bytes(300_000))
        visit.sees("The file is larger than 256 KiB.")
        visit.inspect("submit")
        visit.page.reload()  # opens the page, and does not send the form again
        expect(visit.page.get_by_role("alert")).to_have_count(0)
        visit.follow("My runs")
        visit.page.get_by_role("link", name="model.py").first.click()
        visit.press("Cancel this run")
        visit.sees("Cancelled.")

        with contest.slots(engine):
            visit.upload(TINY, "easy")
            visit.sees("step 3,920")  # with no reload
            visit.sees("so far")
            visit.inspect("running")
            visit.page.context.set_offline(True)
            expect(visit.page.get_by_text("The server is not answering")).to_be_visible()
            visit.page.context.set_offline(False)
            Person(contest.app, key).form("/logout")  # in another browser
            visit.follow("Sign in again.")
            visit.page.get_by_label("Your key").fill(key)
            visit.press("Sign in")
            trained.set()
            visit.sees("Accuracy by depth")
            visit.inspect("scored")
            visit.upload(TINY, "hard")
            visit.sees("12.34%")
        expect(visit.page.locator("main img")).to_have_count(0)
        visit.follow("Leaderboard")
        visit.sees("You are number 1")
        visit.follow("My runs")
        visit.inspect("runs")
        visit.follow("Account")
        visit.inspect("account")
        visit.press("Sign out")
        visit.follow("Submit")
        visit.page.get_by_label("Your key").fill(key)
        visit.press("Sign in")
        visit.sees("59 Easy, 6 Medium, 0 Hard")


def test_an_organisers_journey(contest, organiser, browser):
    for number, accuracy in enumerate([0.004, 0.0321, 0.02, 0.0875]):
        contest.enter(contest.person(f"entrant {number}"), accuracy)
    contest.person("a-name-that-is-long-and-has-no-space-in-it-at-al").submit("hard")
    evidence = {
        "findings": [finding("exact on unseen moduli")],
        "checks": [
            CheckRecord("ranked_skill", "found", "it gets 90 of 99 right", 0),
            CheckRecord("control", "clear", "after <b>42</b> steps, it gets 0 of 99 right", 1),
        ],
        "busiest_lines": [BusyLine(1, 1234, 0), BusyLine(9999, 1, 0)],
        "check_seed": 5150,
    }
    contest.finish(result(0.61, verdict="review", **evidence))
    admin("disqualify", contest.enter(contest.person("cheat"), 0.9), "--reason", "a solver")
    contest.person("unlucky").submit()
    contest.finish(result(error=error("sandbox_failed", "it did not start", "start")))

    with listening(contest.app) as url:
        visit = Visit(browser, url, color_scheme="dark")
        if URL_VARIABLE in os.environ:  # the pages look the same on either database
            visit.inspect = lambda name: None
        page = visit.page
        page.goto("/admin")
        page.get_by_label("Your key").fill(organiser.key)
        visit.press("Sign in")
        visit.inspect("review")
        page.get_by_role("link", name="model.py").last.click()
        visit.sees("xact on unseen moduli")
        for words in ("class Model", "after <b>42</b> steps", "1,234", "--check-seed 5150"):
            visit.sees(words)
        visit.inspect("decide")
        visit.fill("Reason", "read it")
        page.keyboard.press("Enter")  # must not choose for them
        assert len(contest.board()) == 4
        visit.press("Approve")
        visit.press("Re-grade")
        visit.fill("Reason", "by mistake")
        contest.start()
        visit.sees("re-run running")  # with no reload
        visit.press("Cancel the re-run")
        visit.sees("Cancelled.")
        assert admin("audit")[0]["detail"] == "by mistake"

        visit.follow("Admin")
        visit.follow("People")
        visit.fill("New name", "newcomer")
        visit.press("Create the account")
        visit.sees("Send it to them")
        visit.follow("Back to People")
        page.get_by_role("combobox", name="Account").fill("entrant 1")
        page.get_by_label("Action").select_option("credit")
        visit.fill("Reason", "Hard's digits could be read from the timing")
        visit.press("Apply")
        visit.inspect("people")
        visit.follow("All runs")
        page.get_by_label("On the leaderboard").check()
        visit.press("Search")
        expect(page.locator("tbody tr")).to_have_count(5)
        visit.inspect("all-runs")

        visit.follow("Data")
        visit.press("Back up now")
        with page.expect_download() as download:
            visit.follow("CSV of the leaderboard of season 1")
        assert "0.61" in download.value.path().read_text()
        visit.inspect("data")
        visit.follow("Season")
        page.get_by_label("Closes").fill("2099-08-31T23:59")
        admin("season", "set", "--daily", "hard=2")  # another organiser, meanwhile
        visit.press("Save the settings")
        visit.sees("Open until 2099-08-31 23:59 UTC")
        expect(page.get_by_label("Hard: attempts a day")).to_have_value("2")
        visit.sees("5 files of 5 entrants, leaving out 1 entrant")
        visit.inspect("carried")
        visit.fill("GPU model", "H1000")
        visit.fill("Reason", "The timing loophole is closed")
        page.get_by_label("Re-grade each").check()
        visit.press("Reset")
        visit.sees("season 2 has begun")
        visit.sees("there may be no H1000")
        visit.inspect("season")
        assert contest.board() == []
        page.get_by_label("Uploads to season 2").check()
        visit.press("Undo the last reset")
        visit.follow("Audit")
        visit.sees("undo reset")
        visit.inspect("audit")
        visit.follow("Leaderboard")
        visit.sees("61.00%")
        visit.sees("read from the timing")
        visit.inspect("leaderboard")
