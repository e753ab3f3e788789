"""A damaged ledger or checkpoint is named with its remedy, by commands and by `kit doctor`."""

import json
import random
import shutil
import sqlite3
from contextlib import closing

import pytest
from benches import cli, made_up
from helpers import kit

from kit import lab
from kit.lab import ledger
from kit.lab.health import diagnose_ledger

PAGE = 4096


def execute(statement):
    with closing(sqlite3.connect(ledger.file())) as db, db:
        db.execute(statement)


@pytest.fixture
def kept(trained, own_home):
    """A copy of the trained run, which a test may damage."""
    shutil.copytree(trained.checkpoint.parent.parent, own_home / "runs")
    return lab.run(trained.id)


@pytest.mark.parametrize(
    ("change", "command", "part"),
    [
        ("UPDATE details SET result = '{' WHERE run = 1", "runs show 1", "result"),
        ("UPDATE details SET course = 'x' WHERE run = 1", "runs show 1 --json", "curve"),
        ("UPDATE details SET arrays = x'00' WHERE run = 1", "runs compare 1 2", "answers"),
        ("DELETE FROM details WHERE run = 1", "runs show 1", "(result|setting)"),
        ("UPDATE sources SET content = x'58' WHERE rowid = 1", "runs source 1", "source"),
    ],
)
def test_a_damaged_run_is_named_and_the_others_still_open(change, command, part, own_home):
    made_up(), made_up(source=b"X = 2")
    assert (diagnose_ledger().status, diagnose_ledger().detail[:6]) == ("ok", "2 runs")
    execute(change)
    with pytest.raises(OSError, match=f"damaged: the {part} of run 1 cannot be read. Restore"):
        cli(*command.split())
    assert (diagnose_ledger().status, "run 1" in diagnose_ledger().detail) == ("limited", True)
    assert json.loads(cli("runs", "show", 2, "--json").stdout)["result"]["status"] == "scored"


def test_whichever_page_is_lost_a_command_works_or_names_the_damage(own_home):
    made_up(source=b"X = 1\n" * 2000), made_up(seed=1)
    whole, rng, said = ledger.file().read_bytes(), random.Random(0), []
    for start in range(0, len(whole), PAGE):
        for junk in bytes(PAGE), rng.randbytes(PAGE):
            ledger.file().write_bytes(whole[:start] + junk + whole[start + PAGE :])
            for command in "runs --csv", "runs show 1 --json", "runs source 1":
                try:
                    cli(*command.split())
                except OSError as error:
                    said.append(str(error))
            assert "is damaged" in diagnose_ledger().detail
    assert said
    assert all("is damaged" in message and "new ledger" in message for message in said)


def test_doctor_fails_on_a_damaged_ledger_and_its_remedy_works(own_home):
    assert diagnose_ledger().status == "ok"
    assert not own_home.exists()
    made_up()
    ledger.file().write_bytes(ledger.file().read_bytes()[: 3 * PAGE])
    done = kit("doctor", "--json")
    assert (done.returncode, json.loads(done.stdout)["ledger"]["status"]) == (1, "broken")
    ledger.folder().rename(own_home / "damaged")
    assert made_up().id == 1


@pytest.mark.parametrize(
    ("damage", "hashed"),
    [
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), True),
        (lambda data: data[:-8], False),
        (lambda data: b"", False),
    ],
)
def test_a_damaged_checkpoint_is_named_and_never_scored(damage, hashed, kept):
    if not hashed:  # as 0.1.0 recorded it
        execute("UPDATE details SET setting = json_remove(setting, '$.checkpoint_sha256')")
    before = lab.runs()
    assert diagnose_ledger().status == "ok"
    kept.checkpoint.write_bytes(damage(kept.checkpoint.read_bytes()))
    with pytest.raises(OSError, match=f"checkpoint of run {kept.id} is damaged.*train again"):
        lab.rescore(kept.id)
    assert lab.runs() == before
    assert str(kept.checkpoint) in diagnose_ledger().detail
    kept.checkpoint.unlink()
    assert diagnose_ledger().status == "ok"
