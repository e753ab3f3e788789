"""Visitors take neither the CPU time nor the open files that grading needs."""

import contextlib
import resource
import socket
import time

import httpx2
import psutil
import pytest
from contests import FORBIDDEN, listening, until
from helpers import SANDBOXED

from benchmarks.server_setup import Served
from kit_server import accounts, grader, pacing, uploads
from kit_server.engines import ThisMachine
from kit_server.web import connections

UPLOAD = b"POST /api/accounts HTTP/1.1\r\nHost: a\r\nContent-Length: 99\r\n\r\n"
pytestmark = pytest.mark.database("sqlite")


@pytest.fixture
def run_on_the_cpu(contest, monkeypatch):
    """Returns a real lease of this machine, with no savings to start from."""
    monkeypatch.setattr(pacing, "BURST_SECONDS", 0)
    return ThisMachine.find(contest.database.folder, cpu=True).lease("", lambda: None)


def test_pages_keep_to_their_share_of_a_core_while_a_run_has_the_cpu(contest, run_on_the_cpu):
    """A busy machine could only lower the share. `python -m benchmarks --only share` measures."""
    with listening(contest.app) as url, httpx2.Client(base_url=url, trust_env=False) as client:
        client.get("/")
        with run_on_the_cpu:
            began, used = time.monotonic(), time.process_time()
            while time.process_time() - used < 0.1:
                assert client.get("/").is_success
            share = (time.process_time() - used) / (time.monotonic() - began)
    assert share < 1.5 * pacing.SHARE
    assert pacing.pacer.balance() == float("inf")


def test_an_upload_leaves_the_source_rules_to_its_check_while_a_run_has_the_cpu(
    contest, ada, run_on_the_cpu
):
    with contest.database.read() as db:
        user = accounts.named(db, "ada")
    with run_on_the_cpu:
        uuid = uploads.accept(
            contest.database, user, uploads.Upload(source=FORBIDDEN, filename="a.py")
        )
    assert ada.run(uuid)["state"] == "queued"
    with contest.slots(lambda task: (grader.perform(task, SANDBOXED, print) for _ in "1")):
        until(lambda: ada.run(uuid)["state"] == "rejected")
    assert ada.left("easy") == 60


@pytest.mark.parametrize(
    "sent",
    [b"", UPLOAD[:20], UPLOAD],
    ids=["nothing", "part of a head", "no body"],
)
def test_a_request_that_never_arrives_is_timed_out(contest, monkeypatch, sent):
    monkeypatch.setattr(connections, "HEAD_SECONDS", 0.2)
    monkeypatch.setattr(connections, "BODY_SECONDS", 0.2)
    with listening(contest.app) as url, connect(url) as idle:
        idle.sendall(sent)
        assert idle.recv(1) == b""


def test_a_long_upload_is_not_timed_out_while_it_keeps_arriving(contest, monkeypatch):
    monkeypatch.setattr(connections, "BODY_SECONDS", 1.0)
    monkeypatch.setattr(connections, "BODY_STEP_BYTES", 5)
    with listening(contest.app) as url, connect(url) as slow:
        slow.sendall(UPLOAD)
        for _ in range(9):
            time.sleep(0.15)
            slow.sendall(bytes(11))
        assert slow.recv(10) == b"HTTP/1.1 4"


def connect(url):
    return socket.create_connection((httpx2.URL(url).host, httpx2.URL(url).port), timeout=4)


def test_idle_connections_leave_files_for_grading_and_room_for_visitors(contest, home, ada):
    """It also shows that the metrics stay on loopback when the site does not."""
    options = "--host", "127.0.0.2", "--metrics-port", "0"
    server = Served(home, *options, within=["prlimit", "--nofile=128:256"])
    with server, contextlib.ExitStack() as stack:
        assert "Metrics are on http://127.0.0.1:" in server.process.stdout.readline()
        process = psutil.Process(server.process.pid)
        assert process.rlimit(resource.RLIMIT_NOFILE) == (256, 256)
        for _ in range(300):
            stack.enter_context(connect(server.url))
        client = server.client(ada.key)
        upload = client.post("/api/submissions", files={"file": ("a.py", b"1 / 0")}).json()
        check = until(lambda: time.sleep(0.3) or client.get(upload["status_url"]).json()["check"])
        assert "ZeroDivisionError" in check["error"]["message"]
