"""A backup is sound or is not made, and a restore takes back nobody's key, ban or audit entry."""

import contextlib
import os
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from contests import Contest, Person, admin, cli

from kit.errors import UsageError
from kit_server import access, backups
from kit_server.contest import URL_VARIABLE, locate
from kit_server.database import StorageError


def damage(contest, table):
    """Overwrites the table's first page."""
    contest.database.engine.dispose()
    with contextlib.closing(sqlite3.connect(contest.database.path)) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        [[page]] = db.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", [table])
    with contest.database.path.open("r+b") as file:
        file.seek(4096 * (page - 1))
        file.write(b"\xff" * 4096)


def status(contest, key):
    return contest.stranger.get("/api/me", headers={"Authorization": f"Bearer {key}"}).status_code


@pytest.mark.database("sqlite")
def test_a_damaged_database_gives_no_backup(contest, organiser):
    damage(contest, "runs")
    with pytest.raises(StorageError, match="damaged, so no backup"):
        admin("backup")
    assert "damaged, so no backup" in organiser.form("/admin/backups").text
    assert not list((contest.database.folder / "backups").iterdir())


def test_only_a_command_that_sets_a_contest_up_creates_one(home):
    for words in ("backup", "audit", "user list", "season key", "season reset --reason a -y"):
        with pytest.raises(UsageError, match="there is no contest in"):
            admin(*words.split())
    assert URL_VARIABLE in os.environ or not home.exists()
    assert not locate().schema()
    admin("user", "add", "ada")
    assert admin("backup")["file"]


def test_a_restore_keeps_keys_bans_roles_sessions_and_the_audit_log(contest, ada, bob, organiser):
    contest.enter(ada, 0.3)
    waiting, leaver = bob.submit(), contest.person("leaver")
    name = Path(admin("backup")["file"]).name
    new_key, cookies = admin("user", "rotate", "ada")["api_key"], dict(leaver.cookies)
    leaver.form("/logout")
    admin("user", "ban", "bob", "--reason", "two accounts")
    admin("user", "demote", "olive")
    later = contest.person("later", organiser=True)
    log = admin("audit")

    assert later.form("/admin/restore", name=name).headers["location"] == "/admin/data"
    assert later.get("/admin/data").is_success
    assert [status(contest, key) for key in (ada.key, new_key, bob.key)] == [401, 200, 403]
    assert organiser.get("/admin").status_code == 403
    leaver.cookies = cookies
    assert leaver.get("/account").headers["location"] == "/login"
    assert (contest.board(), admin("show", waiting)["state"]) == ([("ada", 0.3)], "cancelled")
    restore, *earlier = admin("audit")
    assert (restore["action"], earlier) == ("restore", log)


def test_a_key_replaced_during_a_restore_stays_replaced(contest, ada, monkeypatch):
    """The change is tried after the accounts have been read, so it must wait for the restore."""
    file, read = admin("backup")["file"], access.read

    def read_then_rotate(database):
        found = read(database)
        rotating.append(pool.submit(ada.post, "/api/me/key"))
        with pytest.raises(TimeoutError):
            rotating[0].result(0.3)
        return found

    monkeypatch.setattr(access, "read", read_then_rotate)
    with ThreadPoolExecutor(1) as pool:
        rotating = []
        admin("restore", file, "--yes")
    new_key = rotating[0].result().json()["api_key"]
    assert (status(contest, ada.key), status(contest, new_key)) == (401, 200)


@pytest.mark.database("sqlite")
@pytest.mark.parametrize(("table", "kept"), [("runs", True), ("users", False)])
def test_a_restore_keeps_what_it_can_read_of_a_damaged_database(contest, ada, table, kept):
    file = admin("backup")["file"]
    admin("user", "rotate", "ada")
    damage(contest, table)
    said = cli("admin", "restore", file, "--yes").stdout
    assert ("could not be read" in said) == (not kept)
    assert status(Contest(), ada.key) == (401 if kept else 200)
    assert [entry["action"] for entry in admin("audit")][:2] == ["restore", "replace key"]


@pytest.mark.database("sqlite")
def test_on_a_new_deployment_the_organiser_stays_and_a_stranger_gains_no_account(
    contest, ada, organiser, tmp_path, monkeypatch
):
    file = admin("backup")["file"]
    monkeypatch.setenv("KIT_HOME", str(tmp_path / "new"))
    new = Contest()
    olive, stranger = new.person("olive", organiser=True), new.person("ada")
    admin("restore", file, "--yes")
    assert [status(new, key) for key in (ada.key, stranger.key)] == [200, 401]
    assert Person(new.app, olive.key).get("/admin").is_success


KILLED = """
import os, sys
from kit.cli.app import main
from kit_server import backups
backups.is_sound = lambda copy: os._exit(9)
main()
"""


@pytest.mark.database("sqlite")
def test_the_copies_of_a_killed_backup_and_restore_are_removed_but_not_a_live_one(
    contest, tmp_path
):
    def copies():
        return sorted(tmp_path.rglob("partial"))

    file, folder = admin("backup")["file"], contest.database.folder
    for words in (["backup", tmp_path], ["restore", file, "--yes"]):
        assert subprocess.run([sys.executable, "-c", KILLED, "admin", *words]).returncode == 9
    for old in (folder / "backups/tmpab12cd34", theirs := tmp_path / "tmpab12cd34"):
        old.mkdir()
        (old / "partial").touch()
    assert len(copies()) == 4
    with backups._scratch_file(contest.database, folder) as live:
        admin("backup", tmp_path)
        assert copies() == sorted([live, theirs / "partial"])
