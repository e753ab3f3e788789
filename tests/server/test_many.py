"""Several server processes on one database, and several kinds of GPU."""

import threading
import time
from contextlib import ExitStack

import psutil
import pytest
from contests import PASSED, Contest, admin, result, until
from sqlalchemy import select

from kit.errors import UsageError
from kit.judge.gpu import Gpu
from kit.judge.hosts import shared
from kit.judge.launch import Host
from kit_server import dispatcher, postgres, queue, slots
from kit_server.contest import URL_VARIABLE
from kit_server.engines import ThisMachine
from kit_server.tables import SubmissionRun


@pytest.fixture(autouse=True)
def quick_beats(monkeypatch):
    monkeypatch.setattr(dispatcher, "BEAT_SECONDS", 0)
    monkeypatch.setattr(dispatcher, "MISSES", 10)
    for module in (dispatcher, slots):
        monkeypatch.setattr(module, "RETRY_SECONDS", 0.05)


def waiting_for(event, tasks):
    def engine(task):
        tasks.append(task.dataset)
        while not event.wait(0.02):
            yield None
        yield PASSED if task.check_only else result(0.5)

    return engine


def beats(contest):
    with contest.database.read() as db:
        return max(db.scalars(select(SubmissionRun.beats)))


def test_a_dead_servers_run_is_put_back_and_a_live_ones_is_not(contest, ada, bob):
    orphan, _ = ada.submit(dataset="e1"), contest.start()
    kept, go, tasks = bob.submit(dataset="e2"), threading.Event(), []
    with contest.slots(waiting_for(go, tasks)), Contest().slots(waiting_for(go, tasks)):
        until(lambda: len(tasks) == 2 and beats(contest) > dispatcher.MISSES + 2)
        assert tasks == ["e2", "e1"]
        go.set()
        until(lambda: ada.run(orphan)["score"] and bob.run(kept)["score"])
    assert (sorted(tasks), ada.left("easy")) == (["e1", "e2", "e2"], 59)


def test_a_server_that_is_stopped_hands_its_run_back_at_once(contest, ada):
    uuid, tasks = ada.submit(), []
    with contest.slots(waiting_for(threading.Event(), tasks)):
        until(lambda: tasks)
    assert ada.run(uuid)["state"] == "queued"


def test_a_broken_machine_fails_no_run_and_is_used_again_once_mended(contest, ada, monkeypatch):
    monkeypatch.setattr(slots, "RETEST_SECONDS", 0.02)
    uuid, tasks, mended = ada.submit(dataset="e1"), [], threading.Event()

    def engine(task):
        tasks.append(task.dataset)
        if not mended.is_set():
            raise UsageError("torch finds no cuda")
        yield PASSED if task.check_only else result(0.5)

    with contest.slots(engine):
        until(lambda: len(tasks) > 5)
        assert (tasks.count("e1"), ada.run(uuid)["state"]) == (1, "queued")
        mended.set()
        until(lambda: ada.run(uuid)["score"])


def test_a_hard_run_that_was_put_back_is_not_free_to_cancel(contest, ada):
    uuid, claim = ada.submit("hard"), contest.start()
    with contest.database.write() as db:
        queue.requeue(db, [claim])
    assert ada.post(f"/api/submissions/{uuid}/cancel").json()["charged"]


@pytest.mark.database("postgres")
def test_running_out_of_connections_is_a_passing_fault(contest, ada):
    contest.database.engine.pool._timeout = 0.01
    with ExitStack() as held:
        for _ in range(postgres.CONNECTIONS):
            held.enter_context(contest.database.engine.connect())
        assert ada.get("/api/me").status_code == 503


@pytest.mark.database("postgres")
def test_a_run_outlasts_a_restart_of_the_database(contest, ada, postgres_server):
    uuid, go, tasks = ada.submit(), threading.Event(), []
    contest.report(contest.claim(), PASSED)
    with contest.slots(waiting_for(go, tasks)):
        until(lambda: tasks)
        postgres_server.stop()
        try:
            go.set()
            answers = [ada.get(path) for path in ("/healthz", "/", "/api/me", "/runs")]
            with pytest.raises(UsageError, match=f"{URL_VARIABLE}: connection"):
                admin("runs")
            time.sleep(0.2)
        finally:
            postgres_server.start()
        until(lambda: ada.run(uuid).get("score"))
    assert [answer.status_code for answer in answers] == [503] * 4
    assert not [answer for answer in answers if str(postgres_server.folder) in answer.text]
    assert tasks == ["easy"]


@pytest.mark.database("sqlite")
def test_a_backup_moves_a_contest_to_postgres_and_back(
    contest, ada, postgres_server, tmp_path, monkeypatch
):
    contest.enter(ada, 0.3)
    contest.enter(ada, 0.2, "easy", output="\0 é")
    admin("season", "reset", "--reason", "again", "--gpu", "H100", "--yes", "--carry-over")

    def everything():
        shown = [admin("show", run["id"]) for run in admin("runs")]
        return shown, admin("export"), admin("user", "list"), admin("season", "show")

    before = everything()
    for number, url in enumerate([postgres_server.create(), ""]):
        admin("backup", backup := tmp_path / f"{number}.sqlite")
        monkeypatch.setenv(URL_VARIABLE, url)
        monkeypatch.setenv("KIT_HOME", str(tmp_path / f"home{number}"))
        assert admin("restore", backup, "--yes")["replaced"] is None
        assert everything() == before
    monkeypatch.setenv(URL_VARIABLE, postgres_server.create())
    admin("restore", backup, "--yes")
    assert Contest().person("newcomer").submit()  # so the sequences have moved on


@pytest.mark.database("sqlite")
def test_a_wrong_url_is_refused_without_being_repeated(home, monkeypatch):
    for url in ("mysql://ada:hush@host/db", "hush", "postgresql://ada:hush@host:port/db"):
        monkeypatch.setenv(URL_VARIABLE, url)
        with pytest.raises(UsageError, match="has the form") as refusal:
            admin("runs")
        assert "hush" not in str(refusal.value)


def test_a_seasons_runs_get_its_gpu_and_others_do_not_wait_behind_them(contest, ada, bob):
    assert admin("season", "set", "--gpu", "NVIDIA  RTX PRO 6000")["gpu"] == "RTX-PRO-6000"
    stuck = ada.submit("hard")
    with pytest.raises(UsageError, match="Give a GPU's model"):
        admin("season", "set", "--gpu", "!in(a)")
    admin("season", "reset", "--reason", "new machines", "--gpu", "a100", "--yes")
    assert "gets one a100" in ada.get("/rules").text
    uuid, used = bob.submit("hard"), []

    def engine(lease, task):
        used.append(lease.host.gpu.name)
        yield PASSED if task.check_only else result(0.5)

    gpus = [Gpu(name, f"GPU-{name[-3:]}", 0) for name in ("NVIDIA A10", "NVIDIA A100-SXM4-80GB")]
    machine = ThisMachine(shared(Host(isolation="bubblewrap"), gpus), contest.database.folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("kit_server.grader.run_under", engine)
        patch.setattr(slots, "RELEASE_INTERVALS", 10**6)
        with contest.grading(machine):
            until(lambda: bob.run(uuid)["score"])
    assert (used, ada.run(stuck)["state"]) == ([gpus[1].name] * 2, "queued")
    with pytest.raises(UsageError, match="as part of a reset"):
        admin("season", "set", "--gpu", "any")


def test_servers_on_one_machine_never_share_a_gpu(tmp_path):
    gpus = [Gpu("H100", f"GPU-{number}", number) for number in range(8)]
    hosts = shared(Host(isolation="bubblewrap"), gpus)
    assert sum(host.limits.memory_bytes for host in hosts) < psutil.virtual_memory().total

    def impatient():
        raise TimeoutError

    with ExitStack() as held:
        leases = (ThisMachine(hosts, tmp_path).lease("", impatient) for _ in range(9))
        assert [held.enter_context(next(leases)).args[0].host.gpu for _ in gpus] == gpus
        with pytest.raises(TimeoutError):
            held.enter_context(next(leases))
