"""Whatever a Hard run does, a participant sees its accuracy or a bare failure, and nothing else."""

import math
import re
import threading
import time

import pytest
from contests import (
    PASSED,
    TINY,
    admin,
    error,
    finding,
    really,
    result,
    routes,
    until,
)

from kit.errors import GraderDied
from kit.judge.progress import Progress

LEAK = "leak-31337"
LOUD = {"output": LEAK, "notes": [LEAK], "steps": 31337, "train_seconds": 31.337}


def everything(contest, person, uuid):
    """Every answer that a person can get, headers too, less what was fixed at the upload."""
    seen, run = {}, person.run(uuid)
    names = [uuid, uuid[:8], run["run_id"], run["source_sha256"], run["source_sha256"][:12]]
    names += [run["submitter"], person.key[:10], run["created_at"]]
    fixed = "|".join([*names, r"\d{4}-\d\d-\d\d \d\d:\d\d UTC", 'csrf" value="[^"]*'])
    for path in {
        route.replace("{uuid}", uuid).replace("{chart}", chart) + query
        for method, route in routes(contest.app)
        for chart in ("loss", "ladders")
        for query in ["?active=false" * (route == "/api/submissions")]
        if method == "GET" and route not in ("/runs/{uuid}/source", "/openapi.json", "/best.svg")
    }:
        answer = person.get(path)
        headers = [pair for pair in answer.headers.items() if pair[0] != "content-length"]
        text = re.sub(
            '(?s)<pre class="source">.*', "", f"{answer.status_code} {headers} {answer.text}"
        )
        seen[path.replace(uuid, "ID")] = re.sub(fixed, "_", text)
    return seen


def assert_alike(contest, runs):
    first, *others = (everything(contest, person, uuid) for person, uuid in runs)
    assert len(first) > 20
    assert "31337" not in str(first)
    for other in others:
        assert other == first


def entrants(contest, sources):
    people = [contest.person(f"entrant{number}") for number in range(len(sources))]
    return [(one, one.submit("hard", source)) for one, source in zip(people, sources, strict=True)]


@pytest.mark.parametrize(
    "endings",
    [
        [
            result(0.123449),
            result(0.123351, **LOUD, parameters=31337, final_loss=3.1337),
            result(0.1234, verdict="review", findings=[finding(LEAK)]),
        ],
        [
            result(error=error()),
            result(error=error("train_timeout", LEAK, "evaluate"), **LOUD),
            result(error=error("sandbox_failed", LEAK, "start")),
            "The grader was killed.",
            "a rejection",
        ],
    ],
    ids=["scored", "failed"],
)
def test_no_field_of_a_result_gets_out(contest, organiser, endings):
    runs = []
    for number, ending in enumerate(endings):
        if ending == "a rejection":
            ending = result(status="rejected", verdict="reject", findings=[finding(LEAK, "reject")])
        person = contest.person(f"entrant{number}")
        runs.append((person, person.submit("hard")))
        contest.finish(ending)
    admin("season", "reset", "--reason", "the board would differ by rank", "--yes")
    assert_alike(contest, runs)
    assert not any(person.run(uuid)["charged"] is False for person, uuid in runs)
    assert LEAK in organiser.get(f"/runs/{runs[1][1]}").text
    assert LEAK in organiser.get(f"/runs/{runs[-1][1]}").text
    assert organiser.get(f"/runs/{runs[1][1]}/loss.svg").status_code == 200


def test_a_run_that_ends_early_keeps_its_slot_and_result_until_the_next_tick(contest, bob):
    contest.change(seconds={"hard": 12})
    [(ada, uuid)] = entrants(contest, [TINY])
    contest.report(contest.claim(), PASSED)
    times, ended = {}, threading.Event()

    def engine(task):
        times.setdefault(task.dataset, time.monotonic())
        if task.dataset == "hard":
            yield Progress(phase="train", curve=[(31337, 0, 1)])
            ended.set()
        yield PASSED if task.check_only else result(0.5)

    began = time.monotonic()  # release intervals count from the claim, before the engine starts
    with contest.slots(engine):
        assert ended.wait(10)
        bob.submit()
        seen = []
        while (run := ada.run(uuid))["state"] == "running":
            seen.append(run)
        shown = time.monotonic()
        until(lambda: "easy" in times)
    assert all(run == seen[0] for run in seen)
    assert (seen[0]["progress"], run["score"]) == (None, 0.5)
    assert min(shown, times["easy"]) - began > 1.9


def test_a_grader_that_dies_on_hard_is_missed_only_at_the_next_tick(contest):
    contest.change(seconds={"hard": 6})
    [(ada, uuid)], starts = entrants(contest, [TINY]), []
    contest.report(contest.claim(), PASSED)

    def engine(task):
        starts.append(time.monotonic())
        if len(starts) == 1:
            raise GraderDied
        yield result(0.5)

    began = time.monotonic()
    with contest.slots(engine, 2):
        until(lambda: ada.run(uuid)["score"])
    assert starts[1] - began > 0.9


def test_neither_cancelling_nor_stopping_the_server_gives_the_moment_away(contest, ada, bob):
    def engine(task):
        tasks.append(task.dataset)
        yield result(0.5)

    for cancel in (True, False):
        tasks, uuid = [], (person := ada if cancel else bob).submit("hard")
        contest.report(contest.claim(), PASSED)
        with contest.slots(engine):
            until(lambda: tasks)  # noqa: B023
            if cancel:
                assert person.post(f"/api/submissions/{uuid}/cancel").json()["charged"]
                waiting = person.submit()
                time.sleep(0.5)
                assert person.post(f"/api/submissions/{waiting}/cancel").json()["check"] is None
        assert (tasks, person.run(uuid)["score"]) == (["hard"], None)


def signaller(statement):
    line = b"        return super().forward"
    return b"import time\n" + TINY.replace(line, f"        {statement}\n".encode() + line)


@pytest.mark.database("postgres")
@pytest.mark.parametrize(
    ("state", "loud", "other"),
    [
        ("failed", "assert self.training, input_ids", "time.sleep(1.3); raise KeyError(input_ids)"),
        ("scored", "time.sleep(0.006)", "pass"),
    ],
    ids=["failed", "scored"],
)
def test_real_runs_that_signal_by_output_exception_steps_and_running_time(
    contest, state, loud, other
):
    contest.change(seconds={"hard": 18})
    sources = [signaller(f"print('{LEAK}'); {loud}"), signaller(other).replace(b"200", b"20")]
    runs, due, noticed = entrants(contest, sources), {}, {}
    for _ in runs:
        contest.report(contest.claim(), PASSED)

    def engine(task):
        began = time.monotonic()
        for update in really(task):
            due[task.source] = began + 3 * math.ceil((time.monotonic() - began) / 3)
            yield update

    def all_ended():
        for source, (person, uuid) in zip(sources, runs, strict=True):
            if person.run(uuid)["status"] in ("succeeded", "failed"):
                noticed.setdefault(source, time.monotonic())
        return len(noticed) == len(runs)

    with contest.slots(engine, len(runs)):
        until(all_ended)
    assert all(noticed[source] > due[source] - 0.3 for source in sources)
    first, second = (admin("show", uuid) for _, uuid in runs)
    assert (first["state"], first["report"]["steps"]) == (state, 200)
    assert LEAK in first["report"]["output"]
    assert second["report"]["steps"] <= 20
    admin("season", "reset", "--reason", "the board would differ by rank", "--yes")
    assert_alike(contest, runs)
