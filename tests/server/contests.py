"""A contest for tests: the real application, database and queue.

Most tests play the slot's part themselves, with `finish`, since a real grading takes seconds.
"""

import contextlib
import json
import re
import socket
import threading
import time
from html.parser import HTMLParser

import uvicorn
from fastapi.routing import iter_route_contexts
from fastapi.testclient import TestClient
from typer.testing import CliRunner

from benchmarks.server_setup import TINY
from kit.cli.app import app as kit_app
from kit.findings import Finding
from kit.jobs.local import LocalLease
from kit.judge.launch import Host
from kit.judge.result import Check, Error, Frame, Ladder, Result, Score
from kit_server import accounts, grader, outcomes, queue, seasons
from kit_server.contest import open_contest
from kit_server.dispatcher import Dispatcher
from kit_server.web.app import create_app
from kit_server.web.connections import Connection
from kit_server.web.site import Options

PASSED = Check(status="passed", verdict="pass")
OTHER = TINY + b"# another file\n"
FORBIDDEN = TINY + b"import subprocess\n"
SMALL_HARD = """
tier = "hard"
pad = true
disguise = true
moduli.seen = { bits = 12, count = 1 }
splits.train = { depths = [1, 2], rows = 100 }
splits.test = { x = "fresh", depths = 5, rows = 20 }
"""


def finding(message, verdict="review"):
    return Finding(
        rule="unusual_accuracy",
        verdict=verdict,
        line=3,
        message=message,
        source=message,
        advice="Wait for an organiser.",
    )


def result(accuracy=None, **fields):
    if accuracy is not None:
        score = Score(correct=1, total=4, accuracy=accuracy, interval=(0, 1), constant=0.01)
        rungs = {2**i: score.model_copy(update={"accuracy": 0.7**i}) for i in range(7)}
        ladders = {"seen_n": Ladder(rungs=rungs, certified=1)}
        ladders["unseen_n"] = Ladder(rungs={1: score, 2: score, 4: None}, certified=None)
        scored = {"status": "scored", "verdict": "pass", "splits": {"test": score}, "steps": 200}
        scored |= {"ladders": ladders, "interval": (0, 1), "constant": 0.01, "final_loss": 1.5}
        fields = scored | {"parameters": 289, "device_name": "CPU"} | fields
    fields.setdefault("check", PASSED)
    about = {"dataset": "", "dataset_digest": "", "source_sha256": "", "seed": 74}
    return Result(accuracy=accuracy, isolation="bubblewrap", budget_seconds=60, **about, **fields)


def error(code="exception", message="KeyError: 7", phase="train"):
    frames = [Frame(line=12, source="return super().forward(input_ids), None")]
    return Error(code=code, phase=phase, message=message, line=12, traceback=frames)


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.03)
    return value


@contextlib.contextmanager
def listening(app):
    """On a real loopback socket."""
    server = uvicorn.Server(uvicorn.Config(app, http=Connection, log_config=None))
    with socket.create_server(("127.0.0.1", 0), backlog=512) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def routes(app):
    return sorted(
        (method, route.path)
        for route in iter_route_contexts(app.routes)
        for method in route.methods or ()
        if method != "HEAD"
    )


def cli(*words, **options):
    """In this process, which is far quicker. Errors are raised, not printed."""
    words = list(map(str, words))
    return CliRunner().invoke(
        kit_app, words, catch_exceptions=False, env={"COLUMNS": "200"}, **options
    )


def admin(*words):
    return json.loads(cli("admin", *words, "--json").stdout)


class Form(HTMLParser):
    """A page's form as it was when the page was opened, to be sent later."""

    def __init__(self, person, page, action):
        super().__init__()
        self.person, self.action, self.fields, self.inside = person, action, {}, False
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag == "form":
            self.inside = given.get("action") == self.action
        elif self.inside and tag == "input" and given.get("type") not in ("checkbox", "file"):
            self.fields.setdefault(given["name"], []).append(given.get("value", ""))

    def send(self, files=None, **changed):
        return self.person.post(self.action, data=self.fields | changed, files=files)


class Person(TestClient):
    """With a key, they are known to both the API and the pages."""

    def __init__(self, app, key=None):
        super().__init__(app, follow_redirects=False)
        self.key = key
        if key:
            self.headers["Authorization"] = f"Bearer {key}"
            assert self.form("/login", key=key).status_code == 303

    def form(self, path, files=None, **fields):
        token = re.search('name="csrf" value="(.*?)"', self.get("/login").text)[1]
        return self.post(path, data={"csrf": token} | fields, files=files)

    def shown_key(self, answer):
        """The new key on the page that a form led to."""
        return re.search("kit_[0-9a-f]{64}", self.get(answer.headers["location"]).text)[0]

    def open(self, page, action=None):
        return Form(self, self.get(page).text, action or page)

    def upload(self, tier="easy", source=TINY, name="model.py", **fields):
        fields["tier"] = tier
        return self.post("/api/submissions", files={"file": (name, source)}, data=fields)

    def submit(self, *arguments, **options):
        answer = self.upload(*arguments, **options)
        assert answer.status_code == 202, answer.text
        return answer.json()["submission_id"]

    def run(self, uuid):
        return self.get(f"/api/submissions/{uuid}").json()

    def left(self, tier):
        return self.get("/api/me").json()["remaining_attempts_today"][tier]


class Contest:
    def __init__(self, **options):
        self.database = open_contest()
        self.app = create_app(self.database, Options(**options))
        self.stranger = Person(self.app)

    def person(self, name, organiser=False):
        with self.database.write() as db:
            _, key = accounts.invite(db, "test", name, organiser=organiser)
        return Person(self.app, key)

    def change(self, **changes):
        with self.database.write() as db:
            seasons.change(db, "test", seasons.current(db), seasons.Changes(**changes))

    def claim(self):
        with self.database.write() as db:
            return queue.claim(db).claim

    def report(self, claim, outcome):
        with self.database.write() as db:
            run = queue.held(db, claim)
            if run.stage == "grade":
                curve = [(10 * i, i / 4, 1 + 20 / (10 + i)) for i in range(1, 21)]
                run.progress = {"phase": "evaluate", "done": 1, "curve": curve}
                run.progress["metrics"] = {"grad/norm": curve}
            outcomes.record(db, run, outcome)

    def start(self):
        """Passes the next run's checks, and starts to grade it."""
        self.report(self.claim(), PASSED)
        return self.claim()

    def finish(self, outcome):
        self.report(self.start(), outcome)

    def enter(self, person, accuracy, tier="hard", source=TINY, **fields):
        uuid = person.submit(tier, source)
        self.finish(result(accuracy, **fields))
        return uuid

    def board(self, **query):
        rows = self.stranger.get("/api/leaderboard", params=query).json()
        return [(row["submitter"], row["accuracy"]) for row in rows]

    def slots(self, engine, count=1):
        return self.grading(Seats(engine, count))

    @contextlib.contextmanager
    def grading(self, machines):
        (dispatcher := Dispatcher(self.database, machines)).start()
        try:
            yield dispatcher
        finally:
            dispatcher.stopping.set()
            dispatcher.join()


class Seats:
    """Machines of any model, which all run this engine."""

    def __init__(self, engine, count):
        self.engine, self.free = engine, threading.Semaphore(count)

    @contextlib.contextmanager
    def lease(self, model, check_cancelled):
        while not self.free.acquire(timeout=0.05):
            check_cancelled()
        try:
            yield self.engine
        finally:
            self.free.release()


def really(task):
    """An engine that grades in a real sandbox."""
    with LocalLease(Host(isolation="bubblewrap")) as lease:
        yield from grader.run_under(lease, task)
