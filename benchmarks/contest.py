"""The scenes for routes and a contest's commands: a server on loopback, with a month of uploads."""

import hashlib
import json
import math
import os
import random
import re
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from datetime import timedelta
from functools import cache
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch
from urllib.parse import parse_qs

import httpx2
from filelock import FileLock
from sqlalchemy import insert, select, text

from benchmarks.cases import Case
from benchmarks.official import TRIVIAL, Official
from benchmarks.server_setup import TINY, Served
from benchmarks.timing import Scene, timed
from kit.data import catalog
from kit.judge.grade import grade
from kit.judge.job import Job
from kit.judge.launch import Host
from kit_server import accounts, audit, backups, resets, review, seasons
from kit_server.contest import open_contest
from kit_server.database import Database
from kit_server.sqlite import SQLite
from kit_server.tables import Source, Submission, SubmissionRun, now
from kit_server.web.site import PAGE_ROWS

ACCOUNTS, UPLOADS = 200, 16_000
SHARE = 80  # the busiest account made one upload in this many
POINTS = 240  # of a run's curve
ACTOR = "benchmark"


@cache
def _our_result() -> dict[str, Any]:
    job = Job(source=TINY, dataset=catalog.load("easy"), steps=5, no_checks=True)
    return grade(job, Host(isolation="bubblewrap")).model_dump(mode="json")


@cache
def _their_result(official: Official) -> str:
    return json.dumps(official.result(TRIVIAL, "e1", max_steps=POINTS, log_every=1))


def _source(content: bytes) -> Source:
    return Source(sha256=hashlib.sha256(content).hexdigest(), content=content)


def fill(database: Database, source: bytes, people: int, uploads: int) -> list[str]:
    """A quarter of it is on Hard. Returns the accounts' keys, the busiest's first."""
    curve = [(40 * i, i / 4, 0.2 + 2.5 * math.exp(-i / 60)) for i in range(1, POINTS + 1)]
    progress = {"phase": "evaluate", "done": 1, "curve": curve}
    run = {"state": "done", "stage": "grade", "result": _our_result(), "progress": progress}
    chance, began = random.Random(0), now() - timedelta(days=30)
    with database.write() as db:
        keys = [accounts.invite(db, ACTOR, f"entrant-{number}")[1] for number in range(people)]
        db.add(stored := _source(source))
        db.flush()
        same = {"season_id": 1, "sha256": stored.sha256, "filename": "model.py", "label": ""}
        rows = [
            same
            | {"tier": (tier := "hard" if number % 4 == 1 else "easy"), "dataset": tier}
            | {"user_id": 1 if number % SHARE == 0 else chance.randint(1, people)}
            | {"seconds": 60, "charged": True, "status": "scored"}
            | {"accuracy": round(chance.random() ** 3 * (0.02 + 0.1 * number / uploads), 4)}
            | {"review": "pending" if tier == "hard" and chance.random() < 0.02 else "none"}
            | {"created_at": began + timedelta(days=29) * number / uploads}
            for number in range(uploads)
        ]
        db.execute(insert(Submission), rows)
        db.execute(insert(SubmissionRun), [run | {"submission_id": 1}])
        copies = select(
            Submission.id, Submission.uuid, *(getattr(SubmissionRun, name) for name in run)
        )
        copies = copies.join_from(SubmissionRun, Submission, Submission.id > 1).order_by(
            Submission.id
        )
        db.execute(insert(SubmissionRun).from_select(["submission_id", "uuid", *run], copies))
        if db.get_bind().dialect.name == "postgresql":  # as it would have by itself, in a month
            db.execute(text("ANALYZE"))
    return keys


class _GitHub(BaseHTTPRequestHandler):
    """Grants a token for any code, and knows one user."""

    def do_GET(self) -> None:
        self.rfile.read(int(self.headers.get("content-length", 0)))
        self.send_response(200)
        self.end_headers()
        answer = {"access_token": "token", "token_type": "bearer", "id": 7, "login": "octocat"}
        self.wfile.write(json.dumps(answer).encode())

    do_POST = do_GET

    def log_message(self, *_: object, **__: object) -> None:
        pass


@contextmanager
def _github() -> Iterator[str]:
    with HTTPServer(("127.0.0.1", 0), _GitHub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


class Contest(Scene):
    """What both kits' scenes share. A case is the busiest participant's, unless it says `swap`."""

    keys: list[str]
    KEY_VARIABLE: str

    def serving(self) -> AbstractContextManager[str]:
        """Gives its URL."""
        raise NotImplementedError

    def open(self, stack: ExitStack) -> None:
        self.client = stack.enter_context(httpx2.Client(timeout=600, trust_env=False))
        self.others, starts = iter(range(1, len(self.keys))), []
        running = stack.enter_context(ExitStack())
        for _ in range(3):
            running.close()
            began = time.perf_counter()
            self.client.base_url = self.url = running.enter_context(self.serving())
            self.client.get("/healthz").raise_for_status()
            starts.append(time.perf_counter() - began)
        self.start_up = median(starts)
        self.become(self.keys[0])

    def take(self, case: Case) -> float:
        if case.ours == "kit serve":
            return self.start_up
        self.become(self.keys[0])
        return super().take(case)

    def perform(self, words: str) -> float:
        if not words.startswith(("GET ", "POST ")):
            return super().perform(words)
        method, path, *fields = words.split()
        request = self.request(method, path, parse_qs("&".join(fields)))
        began = time.perf_counter()
        answer = self.client.send(request, stream=True)
        if answer.is_error or answer.headers.get("location") == "/login":
            raise RuntimeError(f"{words}: {answer.status_code} {answer.read()[-2000:]!r}")
        for _ in answer.iter_raw():
            pass
        return time.perf_counter() - began

    def request(self, method: str, path: str, form: dict[str, list[str]]) -> httpx2.Request:
        if path == "/api/accounts":
            return self.client.build_request(method, path, json={"name": form["name"][0]})
        files = {"file": (self.file(), self.source)} if form.pop("file", None) else None
        return self.client.build_request(method, path, data=form, files=files)

    def become(self, key: str) -> None:
        self.env[self.KEY_VARIABLE] = key
        self.client.headers["authorization"] = f"Bearer {key}"

    def swap(self) -> None:
        """To an account that no case has used."""
        self.become(self.keys[next(self.others)])

    def key(self) -> str:
        return self.env[self.KEY_VARIABLE]

    def name(self) -> str:
        return f"entrant-{next(self.others)}"

    @cache  # noqa: B019
    def id(self) -> str:
        own = self.client.get("/api/submissions?active=false").json()
        return str(next(run["id"] for run in own if run["tier"] == "easy"))


class Ours(Contest):
    KEY_VARIABLE = "KIT_API_KEY"
    board_changes = False

    def __init__(self, folder: Path, size: int, stack: ExitStack, database_url: str = "") -> None:
        super().__init__(folder, size)
        self.env |= {"KIT_GITHUB_CLIENT_SECRET": "secret"}
        self.env |= {"KIT_DATABASE_URL": database_url} if database_url else {}
        with patch.dict(os.environ, self.env):
            self.database = open_contest()
        stack.callback(self.database.engine.dispose)
        self.keys = fill(self.database, self.source, ACCOUNTS * size, UPLOADS * size)
        with self.database.write() as db:
            self.organisers_key = accounts.invite(db, ACTOR, "organiser", organiser=True)[1]
        self.github = stack.enter_context(_github())
        self.open(stack)
        self.env["KIT_SERVER"] = self.url

    @contextmanager
    def serving(self) -> Iterator[str]:
        github = f"--github-url={self.github}", f"--github-api-url={self.github}"
        options = "--device=cpu", "--open-registration", "--github-client-id=id", *github
        with (self.folder / "log").open("a") as log:
            with patch.dict(os.environ, self.env):
                served = Served(self.folder, *options, log=log)
            with served:
                yield served.url

    def occupy_slot(self, stack: ExitStack) -> None:
        """Holds the CPU as another server would, so that nothing is graded during the cases."""
        stack.enter_context(FileLock(self.database.folder / "cpu.lock"))

    def sign_in(self) -> str:
        """Returns the token for its forms."""

        def token() -> str:
            return str(re.findall('name="csrf" value="(.*?)"', self.client.get("/login").text)[0])

        answer = self.client.post("/login", data={"csrf": token(), "key": self.key()})
        assert answer.status_code == 303
        return token()

    def request(self, method: str, path: str, form: dict[str, list[str]]) -> httpx2.Request:
        if path.startswith("/admin"):
            self.become(self.organisers_key)
        if not path.startswith(("/api/", "/auth/")):
            token = self.sign_in()
            form |= {"csrf": [token]} if method == "POST" else {}
        if self.board_changes:
            self.board_changes = False
            with self.database.write() as db:
                audit.board_changed(db)
        if backup := form.pop("backup", None):
            files = {"file": (backup[0], (self.folder / backup[0]).read_bytes())}
            return self.client.build_request(method, path, data=form, files=files)
        return super().request(method, path, form)

    def take(self, case: Case) -> float:
        seconds = super().take(case)
        if "$EMPTY" in case.more:  # later cases need the full contest back
            backups.restore(self.database, ACTOR, backups.kept(self.database)[0])
        return seconds

    def empty(self) -> str:
        """A backup of a contest that has no uploads."""
        open_contest(SQLite(self.folder / "empty.sqlite")).engine.dispose()
        return "empty.sqlite"

    def ticket(self) -> str:
        """Of the page that shows a new account's key."""
        self.become(self.organisers_key)
        form = {"csrf": self.sign_in(), "name": self.new()}
        return self.client.post("/admin/people", data=form).headers["location"].rpartition("/")[2]

    def answer(self) -> str:
        there = httpx2.URL(self.client.get("/auth/github").headers["location"])
        return f"code=code&state={there.params['state']}"

    def queued(self) -> str:
        self.swap()
        answer = self.client.post("/api/submissions", files={"file": (self.file(), TINY)})
        return str(answer.raise_for_status().json()["submission_id"])

    def any(self) -> str:
        """A scored submission that no case has used."""
        with self.database.read() as db:
            return db.get_one(Submission, 3 + next(self.numbers)).uuid

    def last(self) -> int:
        return UPLOADS * self.size_factor // PAGE_ROWS

    def banned(self) -> str:
        with self.database.write() as db:
            review.ban(db, ACTOR, accounts.named(db, name := self.name()), "why")
        return name

    def organiser(self) -> str:
        with self.database.write() as db:
            return accounts.invite(db, ACTOR, self.new(), organiser=True)[0].name

    def credit(self) -> int:
        with self.database.write() as db:
            made = review.credit(db, ACTOR, accounts.named(db, "entrant-0"), "thanks")
        return made.id

    def change_board(self) -> None:
        """Has the next request change the board after it signs in, which would rebuild it."""
        self.board_changes = True

    def season(self) -> int:
        with self.database.read() as db:
            return seasons.current(db).id

    def undo(self) -> None:
        with self.database.write() as db:
            if (season := seasons.current(db)).id > 1:
                resets.undo(db, ACTOR, season)

    def reset(self) -> None:
        self.undo()
        with self.database.write() as db:
            resets.reset(db, ACTOR, seasons.current(db), "why", seasons.Changes())

    def backup(self) -> str:
        """The newest, which an earlier case made. The rest would only fill the disk."""
        *older, newest = sorted(self.folder.glob("server/backups/*.sqlite"))
        for path in older:
            path.unlink()
        return newest.name


class Theirs(Contest):
    KEY_VARIABLE = "ONE_LAYER_API_KEY"
    SCRIPT = Path(__file__).resolve().with_name("official_service.py")

    def __init__(
        self, folder: Path, size: int, stack: ExitStack, database_url: str, official: Official
    ) -> None:
        super().__init__(folder, size)
        self.python, self.env = official.python, official.env | {"DATABASE_URL": database_url}
        self.env |= {"GITHUB_CLIENT_ID": "id", "GITHUB_CLIENT_SECRET": "secret"}
        (folder / "result.json").write_text(_their_result(official))
        command = self.python, "-P", self.SCRIPT, "fill", ACCOUNTS * size, UPLOADS * size, SHARE
        self.keys = json.loads(timed(*command, cwd=folder, env=self.env)[1])
        self.open(stack)

    @contextmanager
    def serving(self) -> Iterator[str]:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            command = self.python, "-P", self.SCRIPT, "serve", str(number := listener.fileno())
            process = subprocess.Popen(command, env=self.env, pass_fds=[number])
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        with process:
            try:
                yield url
            finally:
                process.terminate()

    def words(self, case: Case) -> str:
        return case.official

    def server(self) -> str:
        return f"--server {self.url} --request-timeout 600"

    def banned(self) -> str:
        self.perform(f"service.admin ban {(name := self.name())}")
        return name

    def change_board(self) -> None:
        """It builds the board for each request."""
