"""Whose turn it is, and what a slot does when things go wrong."""

import threading
import time
from dataclasses import replace
from datetime import timedelta

import psutil
import pytest
from contests import PASSED, TINY, admin, error, really, result, until
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sqlalchemy import select, update

from benchmarks.server_setup import sandboxes
from kit import protocol
from kit.data import catalog
from kit.errors import GraderDied
from kit.jobs import finish
from kit.jobs.local import LocalLease
from kit.judge.launch import Host
from kit.judge.progress import MAX_POINTS, Progress, Recorder
from kit.sandbox.processes import descendants
from kit_server import accounts, grader, outcomes, queue, slots, uploads
from kit_server.database import StorageError
from kit_server.tables import Submission, SubmissionRun, now

SECONDS = {"easy": 60, "medium": 600, "hard": 3600}


def arrive(db, tier):
    first = db.scalar(select(Submission).limit(1))
    kept = {name: getattr(first, name) for name in ("user_id", "season_id", "sha256", "filename")}
    made = Submission(
        **kept, label="", tier=tier, dataset=tier, seconds=SECONDS[tier], charged=False
    )
    queue.add(db, run := SubmissionRun(submission=made, kind="first", stage="grade"))
    return run


@pytest.mark.parametrize("tier", SECONDS)
@settings(max_examples=4, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(backlog=st.lists(st.sampled_from(list(SECONDS)), min_size=5, max_size=30))
def test_no_tier_starves_however_busy_the_others_are(contest, tier, backlog):
    with contest.database.read() as db:  # never committed
        user, _ = accounts.register(db, "ada")
        uploads.store(db, user.id, uploads.Upload(source=TINY, filename="a.py"))
        queue.claim(db).state = "done"
        for other in backlog:
            if other != tier:
                arrive(db, other)
        mine, waited = arrive(db, tier), dict.fromkeys(SECONDS, 0)
        while (run := queue.claim(db)) is not mine:
            waited[run.queue_class] += SECONDS[run.queue_class]
            arrive(db, run.queue_class)  # its queue class never runs dry
            run.state = "done"
            assert waited[run.queue_class] <= SECONDS[tier] + 2 * SECONDS[run.queue_class]


def test_positions_are_the_order_in_which_runs_start(contest):
    people = [contest.person(f"entrant {number}") for number in range(4)]
    tiers = ["hard", "hard", "easy", "easy"]
    ids = [person.submit(tier) for person, tier in zip(people, tiers, strict=True)]

    def positions():
        return [person.run(id)["queue_position"] for person, id in zip(people, ids, strict=True)]

    assert positions() == [1, 2, 3, 4]
    for _ in people:
        contest.report(contest.claim(), PASSED)
    assert positions() == [3, 4, 1, 2]
    contest.claim()
    assert positions() == [2, 3, None, 1]


def test_checks_that_hang_cannot_take_the_server_for_free(contest, ada, bob):
    hung = ada.submit("hard")
    contest.claim()
    with contest.database.write() as db:
        db.execute(update(SubmissionRun).values(claimed_at=now() - timedelta(minutes=10)))
    assert not ada.post(f"/api/submissions/{hung}/cancel").json()["charged"]
    bob.submit()
    again = ada.submit("hard")
    contest.report(contest.claim(), PASSED)
    contest.person("later").submit()
    assert ada.run(again)["queue_position"] == 3


def test_uploads_during_a_regrade_are_judged(contest, ada):
    admin("regrade", *[contest.enter(contest.person(f"entrant {n}"), 0.1) for n in range(5)])
    late, graded = ada.submit("hard"), 0
    while ada.run(late)["state"] != "scored":
        with contest.database.write() as db:
            run = queue.claim(db)
            graded += run.stage == "grade"
            outcomes.record(db, run, PASSED if run.stage == "check" else result(0.2))
    assert graded <= 2


def test_a_slot_that_comes_back_and_reports_late_changes_nothing(contest, ada):
    uuid, started, back = ada.submit(), threading.Event(), threading.Event()
    contest.report(contest.claim(), PASSED)

    def lost(task):
        started.set()
        back.wait()
        yield result(0.9)

    with contest.slots(lost):
        assert started.wait(10)
        with contest.database.write() as db:
            queue.requeue(db)
        claim = contest.claim()
        back.set()
        time.sleep(0.2)  # time to report, were it allowed to
        assert ada.run(uuid)["state"] == "running"
    contest.report(claim, result(0.1))
    assert (ada.run(uuid)["score"], ada.left("easy")) == (0.1, 59)


def test_a_failed_write_is_not_taken_for_success(contest, ada, monkeypatch):
    faults, record = [StorageError("full")] * 2, outcomes.record

    def unreliable(db, run, outcome):
        record(db, run, outcome)
        if faults:
            raise faults.pop()

    def engine(task):
        tasks.append(task.check_only)
        yield PASSED if task.check_only else result(0.5)

    monkeypatch.setattr(outcomes, "record", unreliable)
    monkeypatch.setattr(slots, "RETRY_SECONDS", 0.01)
    uuid, tasks = ada.submit(), []
    with contest.slots(engine):
        until(lambda: ada.run(uuid)["score"] == 0.5)
    assert tasks == [True, False]


@pytest.mark.parametrize("fault", [GraderDied("killed"), RuntimeError("a bug")], ids=repr)
def test_a_run_that_cannot_be_graded_blocks_nobody_and_costs_nothing(contest, ada, bob, fault):
    def engine(task):
        if task.dataset == "e1":
            raise fault
        yield PASSED if task.check_only else result(0.5)

    stuck, behind = ada.submit(dataset="e1"), bob.submit()
    with contest.slots(engine):
        until(lambda: bob.run(behind)["score"])
    assert (ada.run(stuck)["error_code"], ada.left("easy")) == ("sandbox_failed", 60)
    assert str(fault) in admin("show", stuck)["history"][0]["fault"]
    assert ada.upload().is_success


def test_a_long_curve_is_thinned_evenly_and_keeps_its_ends(monkeypatch):
    clock = iter(range(10**6))
    monkeypatch.setattr("kit.judge.progress.monotonic", lambda: next(clock) / 4)
    recorder = Recorder()
    for step in range(1, 14_401):
        recorder.on_event(protocol.TrainingUpdate(step=step, loss=1, done=0))
    steps = [step for step, _, _ in recorder.progress.curve]
    assert (steps[0], steps[-1]) == (1, 14_400)
    assert MAX_POINTS / 2 <= len(steps) <= MAX_POINTS
    assert 0.4 < sum(step > 7200 for step in steps) / len(steps) < 0.6


@pytest.mark.database("sqlite")
def test_a_practice_run_shows_its_own_metrics(contest, ada, bob):
    logging = b"def forward(self, *a, _f=Model.forward, **k):\n    self.config.log(gate=0.25)\n"
    uuid = ada.submit(
        dataset="e1",
        source=TINY + logging + b"    return _f(self, *a, **k)\nModel.forward = forward",
    )
    contest.report(contest.claim(), PASSED)
    with contest.slots(really):
        until(lambda: ada.run(uuid)["state"] == "scored")
    assert "The metric gate went from 0.25 to 0.25" in ada.get(f"/runs/{uuid}").text
    assert "<svg" in ada.get(f"/runs/{uuid}/metric.svg?name=gate").text
    assert ada.get(f"/runs/{uuid}/metric.svg?name=other").status_code == 404
    assert bob.get(f"/runs/{uuid}/metric.svg?name=gate").status_code == 404


@pytest.mark.database("sqlite")
def test_endless_output_and_a_cancelled_run_do_not_hold_the_queue(contest, ada, bob):
    """In the real sandbox. The checks, which would stop the first file, are taken as passed."""
    noisy = ada.submit(dataset="e1", source=TINY + b"while True:\n    print('x' * 9999)\n")
    endless = bob.submit(dataset="e1", source=TINY.replace(b"200", b"None"))
    for _ in range(2):
        contest.report(contest.claim(), PASSED)
    before = set(sandboxes())
    with contest.slots(really):
        until(lambda: len((bob.run(endless)["progress"] or {}).get("curve", [])) > 1)
        assert ada.run(noisy)["error_code"] == "output_limit"
        assert Progress(**bob.run(endless)["progress"]).phase == "train"
        started = set(sandboxes()) - before
        assert started
        bob.post(f"/api/submissions/{endless}/cancel")
        until(lambda: not any(process.is_running() for process in started), 20)
    with contest.database.read() as db:
        assert db.scalars(select(SubmissionRun.state)).all() == ["done", "done"]


@pytest.mark.database("sqlite")
def test_a_hard_run_whose_trainer_is_killed_awaits_an_organiser(contest, ada):
    contest.change(seconds={"hard": 18})
    uuid = ada.submit("hard", TINY.replace(b"200", b"None"))
    contest.report(contest.claim(), PASSED)
    before = set(sandboxes())

    def engine(task):
        if task.check_only:  # the machine's self-test
            yield PASSED
            return
        for news in really(task):
            if isinstance(news, Progress) and news.phase == "train":
                for sandbox in set(sandboxes()) - before:
                    for runner in descendants(sandbox)[1:]:  # the first is its fork server
                        runner.kill()
            yield news

    with contest.slots(engine):
        until(lambda: ada.run(uuid)["state"] == "failed")
    assert [run["id"] for run in admin("review")] == [uuid]
    assert "signal 9" in admin("show", uuid)["report"]["error"]["message"]
    assert (ada.run(uuid)["error_code"], ada.run(uuid)["charged"]) == ("failed", True)


def test_a_killed_run_costs_nothing_on_a_public_tier_and_a_crash_costs_its_attempt(contest, ada):
    for killed, left in ((True, 6), (False, 5)):
        ada.submit("medium")
        contest.finish(result(error=error("crash").model_copy(update={"killed": killed})))
        assert ada.left("medium") == left


def test_a_check_gets_neither_hards_key_nor_its_recipe(contest, ada):
    ada.submit("hard")
    with contest.database.read() as db:
        task = slots.request_for(db, queue.first(db))
    assert (task.key, task.seconds, task.check_only) == (None, 3600, True)
    assert catalog.from_table(task.recipe) == catalog.read_recipe(
        catalog.bundled()["hard-practice"]
    )


def test_this_machine_passes_its_self_test():
    assert (
        grader.perform(grader.self_test(), Host(isolation="bubblewrap"), print).status == "passed"
    )


def test_only_the_stages_of_one_submission_share_a_sandbox():
    def sandbox_of(submission):
        task = replace(grader.self_test(), source=TINY, seconds=1, submission=submission)
        assert finish(lease.call(grader.perform, task), lambda: None).status == "passed"
        [sandbox] = psutil.Process(lease.process.pid).children()
        return sandbox

    with LocalLease(Host(isolation="bubblewrap")) as lease:
        first, again, other = map(sandbox_of, ["ada's", "ada's", "bob's"])
    assert (first == again, first == other, first.is_running()) == (True, False, False)
