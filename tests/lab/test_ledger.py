import csv
import io
import json
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from benches import LOOPER, QUICK, cli, made_up

from kit import lab
from kit.lab import ledger

HERE = Path(__file__).parent


def python(code):
    return subprocess.Popen([sys.executable, "-c", code], cwd=HERE)


def test_a_run_keeps_its_source_setting_and_answers(trained):
    assert trained.source == LOOPER.read_bytes().replace(b"FORCED = None", b"FORCED = 8")
    assert trained.sha256 == trained.result.source_sha256
    assert (trained.constants, trained.curve[-1].step) == ({"FORCED": 8}, 3)
    assert trained.digest == lab.dataset("e1").digest
    scores = trained.result.splits | {"depth_t_4": trained.result.ladders["seen_n"].rungs[4]}
    for split, score in scores.items():
        rows = trained.rows[split]
        assert all(given == "1" * len(answer) for _, answer, given in rows.texts())
        assert rows.right.tolist() == [answer == given for _, answer, given in rows.texts()]
        assert rows.right.sum() == score.correct
    assert trained.accuracy > 0

    assert cli("runs", "source", "ones").stdout_bytes == trained.source
    shown = json.loads(cli("runs", "show", trained.id, "--json").stdout)
    assert (shown["result"]["steps"], shown["constants"]) == (3, {"FORCED": 8})
    assert {"python", "kit", "cores"} <= shown["machine"].keys()
    assert "Score (mean)" in cli("runs", "show", trained.id).stdout


def test_a_version_1_ledger_opens_whole(own_home):
    def schema():
        with ledger.connection() as db:
            return [
                " ".join(sql.split())
                for (sql,) in db.execute(
                    "SELECT sql FROM sqlite_schema WHERE sql NOT NULL ORDER BY name"
                )
            ]

    new = schema()
    (path := own_home / "runs/ledger.sqlite").unlink()
    with closing(sqlite3.connect(path)) as db:
        db.executescript((HERE / "ledger_1.sql").read_text())
    assert schema() == new
    redacted, scored = lab.runs()
    assert (redacted.result.accuracy, redacted.rows) == (0.25, {})
    assert (scored.constants, scored.result.steps, scored.curve[-1].step) == ({"FORCED": 8}, 3, 3)
    assert scored.rows["test"].texts() == [("N15X4T2", "1", "1"), ("N15X2T1", "4", "1")]
    assert scored.traces["test"].accuracy == [0, 0, 0.5]
    assert scored.traces["test"].iterations.tolist() == [7, 7]
    assert b"FORCED = 8" in scored.source
    assert "50.00%" in lab.report(scored).page.read_text()
    assert made_up().id == 3


def test_runs_on_the_old_hard_keep_apart_from_runs_on_the_new(own_home):
    old = lab.grade(LOOPER, "hard-practice-v1", keep=True, trace=False, **QUICK)
    made_up(name="hard-practice-v1")
    with ledger.connection(writing=True) as db:  # as 0.1.0 left them; run 2 was on the secret Hard
        for run, name in ((1, "hard-practice"), (2, "hard")):
            db.execute("UPDATE runs SET dataset = ? WHERE id = ?", (name, run))
            given = "json_set(setting, '$.place.given', ?)"
            db.execute(f"UPDATE details SET setting = {given} WHERE run = ?", (name.title(), run))
        db.execute("UPDATE runs SET digest = NULL WHERE id = 2")
        db.execute("ALTER TABLE runs DROP COLUMN started_from")
        db.execute("PRAGMA user_version = 1")
    new = made_up(name="hard-practice")
    assert [(run.dataset, run.setting.place.given) for run in lab.runs()] == [
        (name, name) for name in ("hard-practice", "hard-v1", "hard-practice-v1")
    ]
    with pytest.raises(lab.UsageError, match="different rows"):
        lab.compare(old.id, new.id)
    again = lab.rescore(old.id, trace=False, device="cpu")
    assert (again.digest, again.accuracy) == (old.digest, old.accuracy)


def test_a_newer_or_damaged_ledger_is_refused_and_left_alone(own_home):
    with ledger.connection(writing=True) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(lab.UsageError, match="newer kit"):
        lab.runs()
    (path := own_home / "runs/ledger.sqlite").write_text("junk" * 100)
    with pytest.raises(OSError, match="not a database"):
        made_up()
    assert path.read_text() == "junk" * 100


def test_threads_processes_and_a_crash_lose_nothing(own_home):
    writers = [python("import benches\nfor s in range(10): benches.made_up(seed=s)") for _ in "ab"]
    crash = "import benches as b, os; b.record(b.plan(b'dies'), lambda _: os.kill(os.getpid(), 9))"
    writers.append(python(crash))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda seed: made_up(seed=seed), range(10)))
    assert [writer.wait() for writer in writers] == [0, 0, -9]
    assert sorted(run.seed for run in lab.runs(status="scored")) == sorted([*range(10)] * 3)
    [crashed] = lab.runs(status="unfinished")
    assert crashed.source == b"dies"
    assert "unfinished" in cli("runs", "show", crashed.id).stdout
    assert "unfinished" in lab.report(crashed).page.read_text()


def test_listing_filters_and_keeps_text_as_text(own_home):
    assert json.loads(cli("runs", "--json").stdout) == []
    label = "=1+1,'; DROP TABLE runs\x1b[2J[red]"
    first = made_up(lambda rows: rows >= 0, label=label, file="caf\udce9.py")
    made_up(name="e1", source=b"X = 2", constants={"X": "1e309", "Y": "(1, 2)"})

    def ids(*options):
        return [row["id"] for row in json.loads(cli("runs", *options, "--json").stdout)]

    assert (ids(), ids("--best"), ids("--limit", 1), ids("--status", "failed")) == (
        [2, 1],
        [1, 2],
        [2],
        [],
    )
    assert (ids("--label", label), ids("--sha256", first.sha256[:6])) == ([1], [1])
    assert (ids("--dataset", "E1"), ids("--label", "%")) == ([2], [])
    assert json.loads(cli("runs", "--json").stdout)[0]["constants"] == {"X": "1e309", "Y": [1, 2]}
    assert "?[2J[red]" in cli("runs").stdout
    sheet = csv.DictReader(io.StringIO(cli("runs", "--csv").stdout_bytes.decode("utf-8-sig")))
    assert [(row["label"], row["constants"]) for row in sheet] == [
        ("", "X=1e309 Y=(1, 2)"),
        ("'" + label.replace("\x1b", "?"), ""),
    ]


def test_a_source_never_replaces_a_file_that_the_ledger_lacks(own_home):
    made_up(source=b"old"), made_up(source=b"new")
    (path := Path("model.py")).write_bytes(b"edited")
    with pytest.raises(lab.UsageError, match="no run has recorded it"):
        cli("runs", "source", 2, "-o", path)
    path.write_bytes(b"old")
    cli("runs", "source", 2, "-o", path)
    assert path.read_bytes() == b"new"


def test_listing_imports_nothing_heavy(own_home):
    code = "import sys, kit.cli.app as a; a.app(['runs', '--json'], standalone_mode=False)\n"
    assert python(code + "assert not {'numpy', 'sqlalchemy'} & set(sys.modules)").wait() == 0


def test_a_secret_dataset_leaves_only_its_accuracy(own_home):
    Path("secret.toml").write_text('extends = "easy"\ntier = "hard"\n')
    for refused in (lab.sweep, lambda *a, datasets: lab.grade(*a, datasets, keep=True)):
        with pytest.raises(lab.UsageError, match="--reveal"):
            refused(LOOPER, datasets="secret.toml")
    Path("loud.py").write_bytes(LOOPER.read_bytes() + b"print('le' + 'ak')\n")
    heard = []
    run = lab.grade("loud.py", "secret.toml", on_event=heard.append, **QUICK)
    assert (run.status, run.accuracy) == ("scored", round(run.accuracy, 4))
    assert (run.rows, run.traces, run.curve, run.times, set(heard)) == ({}, {}, [], {}, {""})
    stored = (own_home / "runs/ledger.sqlite").read_bytes()
    for secret in ("leak", "fresh_x", lab.dataset("secret.toml").digest):
        assert secret.encode() not in stored
    assert lab.report(run).charts == []
    with pytest.raises(lab.UsageError, match="secret"):
        lab.compare(run, run)
