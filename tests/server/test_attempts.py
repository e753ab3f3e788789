"""Nobody loses an attempt to a run that was bound to fail, or to the day of a refund."""

from datetime import timedelta

import pytest
from contests import PASSED, TINY, admin, cli, error, listening, really, result, until
from sqlalchemy import select

from kit.judge.result import Projection
from kit_server.tables import Submission

SLOW = b"import time\n" + TINY.replace(
    b"        return super()",
    b"        time.sleep(0 if self.training else len(input_ids) / 1000)\n        return super()",
)


def predicting(seconds):
    projection = Projection(steps=9, unused_seconds=0, eval_seconds=seconds, eval_budget_seconds=6)
    return PASSED.model_copy(update={"projection": projection, "notes": ["It may be slow."]})


def next_day(contest):
    with contest.database.write() as db:
        for submission in db.scalars(select(Submission)):
            submission.created_at -= timedelta(days=1)


@pytest.mark.database("sqlite")
def test_a_real_check_that_predicts_a_timeout_stops_the_file_for_free(contest, ada):
    contest.change(seconds={"hard": 12})
    uuid = ada.submit("hard", SLOW)
    with contest.slots(really):
        until(lambda: ada.run(uuid)["status"] != "queued", 120)
    run = ada.run(uuid)
    assert (run["state"], run["error_code"], ada.left("hard")) == ("failed", "eval_timeout", 1)
    assert "fails the run past 6 s" in ada.get(f"/runs/{uuid}").text


@pytest.mark.parametrize("tier", ["medium", "hard"])
def test_only_its_owner_can_force_a_file_past_a_predicted_timeout(contest, ada, tier, tmp_path):
    (file := tmp_path / "model.py").write_bytes(TINY)
    attempts = ada.left(tier)
    with listening(contest.app) as url:
        cli("login", url, "--key", ada.key)
        cli("submit", file, "--tier", tier)
        contest.report(contest.claim(), predicting(6.1))
        said = " ".join(cli("status", "--wait").stdout.split())
        assert all(part in said for part in ("about 6.1 s", "--force", "cost no attempt"))
        assert ada.left(tier) == attempts

        cli("submit", file, "--tier", tier, "--force")
        contest.report(contest.claim(), predicting(19))
        contest.report(contest.claim(), result(error=error("eval_timeout")))
        assert ada.left(tier) == attempts - 1
        assert tier != "hard" or "It may be slow." in cli("status", "--wait").stdout


def test_a_close_call_and_a_free_run_are_not_stopped(contest, ada):
    uuid = ada.submit("hard")
    contest.report(contest.claim(), predicting(6))
    contest.report(contest.claim(), result(0.1))
    admin("regrade", uuid)
    contest.report(contest.claim(), predicting(19))
    contest.report(contest.claim(), result(0.2))
    assert contest.board() == [("ada", 0.2)]


@pytest.mark.parametrize("since", ["nothing", "a day", "a reset"])
def test_a_refund_is_one_more_attempt_which_waits_until_it_is_needed(contest, ada, since):
    refunded = contest.enter(ada, 0.1)
    if since == "a day":
        next_day(contest)
    if since == "a reset":
        admin("season", "reset", "--reason", "why", "--yes")
    before = ada.left("hard")
    admin("refund", refunded)
    assert (ada.left("hard"), ada.left("medium")) == (before + 1, 6)

    next_day(contest)
    contest.enter(ada, 0.1)
    ada.post(f"/api/submissions/{ada.submit('hard')}/cancel")
    next_day(contest)
    assert ada.left("hard") == 2
    _, spare = (contest.enter(ada, 0.1) for _ in range(2))
    assert ada.upload("hard").status_code == 429
    admin("refund", spare)
    contest.enter(ada, 0.1)
    next_day(contest)
    assert ada.left("hard") == 1


def test_a_spare_attempt_ends_with_its_season_and_cannot_open_a_closed_tier(contest, ada):
    admin("refund", contest.enter(ada, 0.1))
    contest.change(daily={"hard": 0})
    refused = ada.upload("hard")
    assert (refused.status_code, "closed the hard tier" in refused.text) == (429, True)
    admin("season", "reset", "--reason", "why", "--daily", "hard=1", "--yes")
    assert ada.left("hard") == 1


@pytest.mark.parametrize(("after_midnight", "left"), [(False, 6), (True, 7)])
def test_a_run_that_the_server_fails_after_midnight_is_still_free(
    contest, ada, after_midnight, left
):
    ada.submit("medium")
    if after_midnight:
        next_day(contest)
    contest.finish("The grader was killed.")
    next_day(contest)
    assert ada.left("medium") == left
