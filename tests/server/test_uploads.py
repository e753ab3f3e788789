"""The official API, quotas and limits."""

import json
import socket
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import httpx2
import pytest
from contests import FORBIDDEN, PASSED, TINY, admin, error, finding, listening, result
from sqlalchemy import update

from kit.checks.source import MAX_SOURCE_BYTES
from kit.judge.result import Check
from kit_server import accounts, queue, uploads
from kit_server.contest import locate
from kit_server.refusal import Refusal
from kit_server.tables import Submission, now


def test_a_run_as_the_official_client_reads_it(contest, ada):
    accepted = ada.upload("easy", name="submission.py", dataset="e10").json()
    path, status = accepted["status_url"], lambda: ada.get(path).json()["status"]
    assert uuid.UUID(accepted["submission_id"])
    assert (accepted["dataset_id"], accepted["remaining_attempts_today"]) == ("e10", 59)
    assert ada.get(accepted["html_url"]).status_code == 200
    assert status() == "queued"
    claim = contest.start()
    assert (status(), ada.get(f"{path}/metrics").status_code) == ("running", 409)
    assert [run["filename"] for run in ada.get("/api/submissions").json()] == ["submission.py"]
    contest.report(claim, result(0.25))

    run = ada.get(path).json()
    assert (run["status"], run["score"], run["error_code"]) == ("succeeded", 0.25, None)
    assert run["run_id"] == accepted["run_id"]
    assert {"dataset_label", "manifest_name"} <= set(run)
    assert run["result"] == {
        "score": {"mean_exact_accuracy": 0.25},
        "depth_profile": {"max_certified_time_steps": 1, "ood_n_max_certified_time_steps": None},
    }
    lines = list(map(json.loads, ada.get(f"{path}/metrics").text.splitlines()))
    assert Counter(line["type"] for line in lines) == {"train": 20, "evaluation": 1, "summary": 1}
    assert set(lines[0]) == {"type", "step", "elapsed_seconds", "loss", "exact_accuracy"}
    assert ada.get("/api/submissions").json() == []
    assert len(ada.get("/api/submissions?active=false").json()) == 1
    me = ada.get("/api/me").json()
    assert {"display_name", "github_login", "email", "api_key_prefix", "status"} <= set(me)


def test_the_official_sets_are_hosted_beside_ours(contest, ada):
    tiers = contest.stranger.get("/api/tiers").json()
    hosted = {tier["id"]: {dataset["id"] for dataset in tier["datasets"]} for tier in tiers}
    assert hosted["easy"] >= {"easy", *(f"e{i}" for i in range(1, 11))}
    assert hosted["medium"] >= {"medium", *(f"m{i}" for i in range(1, 11))}
    assert [(t["training_seconds"], t["daily_attempts"]) for t in tiers] == [
        (60, 60),
        (600, 6),
        (3600, 1),
    ]
    assert ada.upload(" Hard", dataset="H1").json()["dataset_id"] == "hard"


def test_a_wrong_request_is_told_why_and_costs_nothing(ada):
    for options, words in [
        ({"dataset": "hard"}, "in the tier hard, not easy"),
        ({"dataset": "../../hard.key"}, "No dataset here"),
        ({"tier": "", "dataset": "hard-v1"}, "No dataset here"),
        ({"tier": "hard", "dataset": "hard-practice"}, "in the tier easy or medium, not hard"),
        ({"name": "model.ipynb"}, ".py"),
        ({"label": "x" * 101}, "100 printable"),
        ({"label": "\x1b[2J"}, "100 printable"),
        ({"source": b""}, "empty"),
        ({"source": TINY.decode().encode("utf-16")}, "UTF-8"),
        ({"source": b"def f(:\n"}, "line 1: SyntaxError"),
        ({"source": b"x = " + b"-" * 100_000 + b"1"}, "nested"),
        ({"source": FORBIDDEN}, "subprocess"),
    ]:
        answer = ada.upload(**options)
        assert (answer.status_code, words in answer.json()["detail"]) == (400, True), answer.text
    assert ada.post("/api/submissions").json() == {"detail": "file: Field required"}
    assert ada.left("easy") == 60
    assert ada.upload(name="C:\\My Files\\Model.PY", source=b"\xef\xbb\xbf" + TINY).is_success


@pytest.mark.parametrize(
    "check",
    [
        Check(status="failed", error=error(message="the whole reason")),
        Check(
            status="rejected", verdict="reject", findings=[finding("the whole reason", "reject")]
        ),
    ],
    ids=["dry run", "probes"],
)
def test_a_hard_file_that_the_checks_stop_gets_the_reason_and_keeps_its_attempt(
    contest, ada, check
):
    stopped = ada.submit("hard")
    assert ada.left("hard") == 0
    contest.report(contest.claim(), check)
    assert (ada.run(stopped)["status"], ada.left("hard")) == ("failed", 1)
    assert "the whole reason" in ada.get(f"/runs/{stopped}").text


def test_a_finding_that_quotes_broken_text_can_still_be_read(ada):
    stopped = ada.upload(source=b"import os\ngetattr(os, '\\ud800')\n")
    assert stopped.status_code == 400
    uuid = stopped.json()["submission_id"]
    assert ada.run(uuid)["check"]["findings"]
    assert ada.get(f"/runs/{uuid}").status_code == 200


def test_uploads_that_cost_nothing_are_not_unlimited(contest, ada, bob, monkeypatch):
    monkeypatch.setattr(uploads, "FREE_AN_HOUR", 3)
    ada.upload(source=FORBIDDEN)
    ada.post(f"/api/submissions/{ada.submit()}/cancel")
    ada.submit()
    contest.report(contest.claim(), Check(status="failed", error=error()))
    answer = ada.upload()
    assert (answer.status_code, ada.left("easy")) == (429, 60)
    assert 3500 < int(answer.headers["retry-after"]) <= 3601
    assert bob.upload().is_success
    with contest.database.write() as db:
        db.execute(update(Submission).values(created_at=now() - timedelta(minutes=61)))
    assert ada.upload().is_success


def test_a_failed_or_cancelled_training_is_spent_until_the_next_utc_day(contest, ada):
    contest.change(daily={"medium": 2})
    ada.submit("medium")
    assert ada.upload().status_code == 409
    contest.finish(result(error=error()))
    second = ada.submit("medium")
    contest.start()
    cancelled = ada.post(f"/api/submissions/{second}/cancel").json()
    assert (cancelled["status"], cancelled["error_code"]) == ("failed", "cancelled")
    assert ada.post(f"/api/submissions/{second}/cancel").status_code == 409
    assert ada.delete(f"/api/submissions/{second}").status_code == 405
    assert ada.upload("medium").status_code == 429
    with contest.database.write() as db:
        midnight = now().replace(hour=0, minute=0, second=0, microsecond=0)
        db.execute(update(Submission).values(created_at=midnight - timedelta(microseconds=1)))
    assert ada.left("medium") == 2


def test_a_sandbox_failure_costs_nothing_and_goes_to_an_organiser(contest, ada):
    failed = ada.submit("medium")
    contest.finish(result(error=error("sandbox_failed", phase="start")))
    assert (ada.run(failed)["error_code"], ada.left("medium")) == ("sandbox_failed", 6)
    assert [run["id"] for run in admin("review")] == [failed]


def test_a_season_takes_uploads_only_while_open(contest, ada):
    soon, past = now() + timedelta(hours=1), datetime(2020, 1, 1, tzinfo=UTC)
    contest.change(times={"opens_at": soon})
    assert (ada.upload().status_code, "opens at" in ada.upload().text) == (410, True)
    contest.change(times={"opens_at": None})
    in_time = ada.submit("hard")
    contest.change(times={"closes_at": past})
    contest.finish(result(0.5))
    assert (ada.run(in_time)["score"], contest.board()) == (0.5, [("ada", 0.5)])
    assert ada.upload().status_code == 410


def test_200_simultaneous_uploads_never_exceed_a_quota(contest):
    """Runs end the moment they arrive, so that the quota is all that stands in the way."""
    contest.change(daily={"easy": 3})
    people = [contest.person(f"entrant {number}") for number in range(4)]

    def instant(task):
        yield PASSED if task.check_only else result(0.5)

    def insist(person):
        headers, files = {"Authorization": f"Bearer {person.key}"}, {"file": ("model.py", TINY)}
        while (status := client.post(url, headers=headers, files=files).status_code) == 409:
            time.sleep(0.3)
        return status

    with (
        listening(contest.app) as base,
        contest.slots(instant, 2),
        httpx2.Client(limits=httpx2.Limits(max_keepalive_connections=0), timeout=60) as client,
        ThreadPoolExecutor(200) as pool,
    ):
        url = f"{base}/api/submissions"
        assert Counter(pool.map(insist, people * 50)) == {202: 12, 429: 188}
    assert [len(person.get("/api/submissions?active=false").json()) for person in people] == [3] * 4


def test_separate_servers_on_one_database_never_exceed_a_quota(contest, ada):
    contest.change(daily={"easy": 3})
    databases = [locate() for _ in range(16)]

    def upload(database):
        try:
            with database.write() as db:
                upload = uploads.Upload(source=TINY, filename="model.py")
                uploads.store(db, accounts.named(db, "ada").id, upload).status = "scored"
        except Refusal as refusal:
            return refusal.kind
        return "taken"

    with ThreadPoolExecutor(16) as pool:
        assert Counter(pool.map(upload, databases * 4)) == {"taken": 3, "rate_limited": 61}
    with contest.database.read() as db:
        assert queue.counts(db)["queued"] == 3


def test_an_oversized_upload_is_refused_before_it_is_read_whole(contest, ada):
    def answer(url, head, body=b""):
        with socket.create_connection(("127.0.0.1", httpx2.URL(url).port), 10) as connection:
            start = "POST /api/submissions HTTP/1.1\r\nHost: x\r\n"
            kind = "Content-Type: multipart/form-data; boundary=b\r\n"
            connection.sendall(f"{start}{kind}{head}\r\n\r\n".encode() + body)
            return connection.makefile("rb").readline().split()[1]

    part = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.py"\r\n\r\n'
    endless = b"ffffffff\r\n" + part + b"#" * 300_000
    with listening(contest.app) as url:
        assert answer(url, f"Content-Length: {10**10}") == b"413"
        assert answer(url, "Transfer-Encoding: chunked", endless) == b"413"
    for size in (MAX_SOURCE_BYTES + 1, 10**7):
        assert ada.upload(source=TINY.ljust(size)).json() == {"detail": uploads.TOO_LARGE}
    assert "256 KiB" in ada.form("/submit", files={"file": ("a.py", bytes(10**6))}).text
    assert ada.upload(source=TINY.ljust(MAX_SOURCE_BYTES, b"\n")).status_code == 202
