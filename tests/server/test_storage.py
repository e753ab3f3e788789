"""The database: its schema over releases, the audit log, backups, and a full disk."""

import contextlib
import os
import re
import shutil
import sqlite3
import subprocess
from pathlib import Path
from unicodedata import normalize

import psutil
import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from contests import TINY, Contest, Person, admin, finding, result
from helpers import KIT
from sqlalchemy import delete, text, update
from sqlalchemy.exc import IntegrityError

from benchmarks.server_setup import Served
from kit.errors import UsageError
from kit_server import accounts, queue, slots
from kit_server.contest import URL_VARIABLE, open_contest
from kit_server.database import StorageError
from kit_server.tables import AuditEntry, Base, Submission, SubmissionRun

DUMPS = Path(__file__).with_name("dumps")  # never edit one: add one for each new schema


def test_the_migrations_make_the_tables_that_the_code_expects(contest):
    with contest.database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


@pytest.mark.parametrize("dump", sorted(DUMPS.glob("sqlite_*")), ids=lambda path: path.stem)
def test_a_backup_of_an_earlier_release_still_restores(home, tmp_path, dump):
    with contextlib.closing(sqlite3.connect(tmp_path / "old.sqlite")) as old:
        old.executescript(dump.read_text())
    admin("restore", tmp_path / "old.sqlite", "--yes")
    assert_whole()


@pytest.mark.database("postgres")
@pytest.mark.parametrize("dump", sorted(DUMPS.glob("postgres_*")), ids=lambda path: path.stem)
def test_a_postgres_of_an_earlier_release_still_opens(home, dump):
    with psycopg.connect(os.environ[URL_VARIABLE]) as old:
        old.execute(dump.read_text())
    assert_whole()


def test_names_and_approvals_of_release_0_1_0_keep_working(home):
    """It allowed names that look alike or blank, and kept no record of what was approved."""
    names = ["\N{CYRILLIC SMALL LETTER A}da", "\N{HANGUL FILLER}"]
    script = "UPDATE submissions SET review = 'approved' WHERE id = 1;"
    flagged = result(0.2, verdict="review", findings=[finding("too good")])
    script += f"UPDATE runs SET result = '{flagged.model_dump_json()}' WHERE id = 1;"
    for number, name in enumerate(names, 2):
        row = number, name, normalize("NFKC", name), False, False, accounts.digest(f"key {number}")
        rest = "'key', 'open', NULL, NULL, '2027-01-02 12:00:00.000000'"
        values = ", ".join(f"'{v}'" if isinstance(v, str) else str(v) for v in row)
        script += f"INSERT INTO users VALUES ({values}, {rest});"
    if url := os.environ.get(URL_VARIABLE):
        with psycopg.connect(url) as old:
            old.execute((DUMPS / "postgres_0002.sql").read_text())
            old.execute(f"SET search_path = public; {script}")
    else:
        (home / "server").mkdir(parents=True)
        with contextlib.closing(sqlite3.connect(home / "server/contest.sqlite")) as old:
            old.executescript((DUMPS / "sqlite_0002.sql").read_text() + script)

    contest = Contest()
    contest.finish(flagged)  # the file of ada's that the dump has carried over
    for number, name in enumerate(names, 2):
        contest.enter(Person(contest.app, f"key {number}"), 0.1)
        assert admin("user", "promote", name)["name"] == name
    assert [name for name, _ in contest.board()] == ["ada", *names]
    assert admin("user", "ban", "ada", "--reason", "why")["name"] == "ada"
    with pytest.raises(UsageError, match="looks like one that is taken"):
        admin("user", "add", "ad\N{CYRILLIC SMALL LETTER A}")


def assert_whole():
    contest = Contest()
    organiser = contest.person("today", organiser=True)
    assert [name for name, _ in contest.board(season=1)] == ["ada"]
    assert "'hard-practice'" in str(organiser.get("/api/tiers").json()[0])
    runs = admin("runs")
    assert {run["state"] for run in runs} == {"scored", "failed", "rejected", "queued"}
    for run in runs:
        assert organiser.get(f"/runs/{run['id']}").status_code == 200
    with contest.database.read() as db:
        (waiting := queue.first(db)).stage = "grade"  # never committed
        assert slots.request_for(db, waiting).key == "b2" * 32


def test_a_database_of_a_later_release_is_left_alone(contest):
    with contest.database.write() as db:
        db.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(UsageError, match="newer kit"):
        open_contest()


def test_the_database_itself_holds_the_invariants(contest, ada):
    ada.submit()
    for forbidden in (
        lambda db: db.execute(update(AuditEntry).values(actor="nobody")),
        lambda db: db.execute(delete(AuditEntry)),
        lambda db: db.execute(update(Submission).values(user_id=99)),
        lambda db: db.add(SubmissionRun(submission_id=1, is_current=True)),
    ):
        with pytest.raises(IntegrityError), contest.database.write() as db:
            forbidden(db)


def test_a_backup_restores_into_a_running_server(contest, ada, bob, tmp_path):
    contest.enter(ada, 0.3)
    interrupted, claim, key = bob.submit("hard"), contest.start(), admin("season", "key")
    admin("backup", backup := tmp_path / "backup.sqlite")
    assert backup.stat().st_mode & 0o077 == 0
    with pytest.raises(UsageError, match="already exists"):
        admin("backup", backup)
    contest.report(claim, result(0.9))
    admin("season", "reset", "--reason", "a mistake", "--yes")
    assert contest.board() == []

    replaced = admin("restore", backup, "--yes")["replaced"]
    assert (contest.board(), admin("season", "key")) == ([("ada", 0.3)], key)
    assert bob.run(interrupted)["state"] == "queued"
    assert "restore" in [entry["action"] for entry in admin("audit")]
    admin("restore", replaced, "--yes")
    assert contest.board(season=1) == [("bob", 0.9), ("ada", 0.3)]


def test_a_bad_backup_changes_nothing_and_a_good_one_mends_a_damaged_contest(
    contest, ada, tmp_path
):
    contest.enter(ada, 0.3)
    admin("backup", backup := tmp_path / "backup.sqlite")
    for content in (b"", b"not a database" * 99, backup.read_bytes()[:20_000]):
        (tmp_path / "bad").write_bytes(content)
        with pytest.raises(UsageError, match="damaged, or is not a backup"):
            admin("restore", tmp_path / "bad", "--yes")
    assert contest.board() == [("ada", 0.3)]

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KIT_HOME", str(tmp_path / "other"))
        patch.delenv(URL_VARIABLE, raising=False)
        (tmp_path / "other/server").mkdir(parents=True)
        (tmp_path / "other/server/contest.sqlite").write_bytes(b"overwritten" * 999)
        with pytest.raises(StorageError, match="not a database"):
            admin("user", "list")
        assert Path(admin("restore", backup, "--yes")["replaced"], "contest.sqlite").exists()
        assert Person(Contest().app, ada.key).left("hard") == 0


def test_a_read_only_database_can_be_read_and_names_itself_on_a_change(contest, ada):
    contest.database.engine.dispose()
    command = [*KIT, "admin", "user"]
    if URL_VARIABLE in os.environ:
        command = ["env", "PGOPTIONS=-c default_transaction_read_only=on", *command]
    else:  # root ignores a file's mode
        file = str(contest.database.path)
        command = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", file, file, *command]
    listed, added = (
        subprocess.run([*command, *words], capture_output=True, text=True)
        for words in (["list"], ["add", "bob"])
    )
    assert (listed.returncode, "ada" in listed.stdout, added.returncode) == (0, True, 1)
    assert re.fullmatch(
        r"kit: The database is read-only \(.*\), so nothing was changed.\n", added.stderr
    )


@pytest.mark.database("sqlite")
def test_a_full_disk_gives_a_clear_error_and_a_sound_database(home):
    home.mkdir()
    rights = ["--cap-add", "ALL"] * (os.geteuid() == 0)
    small = ["bwrap", *rights, "--dev-bind", "/", "/", "--size", str(2**22), "--tmpfs", str(home)]
    server = Served(home, "--open-registration", within=small)
    server.start()
    [process] = psutil.Process(server.process.pid).children()
    try:
        inside = Path(f"/proc/{process.pid}/root{home}")
        key = server.client().post("/api/accounts", json={"name": "ada"}).json()["api_key"]
        client, files = server.client(key), {"file": ("model.py", TINY.ljust(200_000))}
        with pytest.raises(OSError, match="No space"):
            (inside / "filler").write_bytes(bytes(2**22))
        refused = client.post("/api/submissions", files=files)
        assert (refused.status_code, "disk is full" in refused.json()["detail"]) == (507, True)
        assert client.get("/").status_code == 200
        assert client.get("/api/submissions?active=false").json() == []
        (inside / "filler").unlink()
        accepted = client.post("/api/submissions", files=files)
        assert accepted.json()["remaining_attempts_today"] == 59
        process.suspend()
        shutil.copytree(inside / "server", home / "server")
    finally:
        process.kill()
        server.process.communicate()
    with open_contest().read() as db:
        assert db.scalar(text("PRAGMA integrity_check")) == "ok"
        assert db.scalar(text("SELECT count(*) FROM submissions")) == 1
