"""A real `kit serve` and `kit sweep`, on PostgreSQL and a real Ray cluster with authentication."""

import contextlib
import json
import os
import time
from pathlib import Path

import httpx2
import psutil
import pytest
from contests import SMALL_HARD, TINY, admin, listening, until
from helpers import kit, running
from mock_github import SECRET, github
from prometheus_client.parser import text_string_to_metric_families
from visits import Visit

from benchmarks.ray_setup import ray_cluster
from benchmarks.server_setup import Served
from kit.jobs import finish
from kit.jobs.cluster import Cluster, ray
from kit.lab.workers import ray_pool
from kit_server import accounts, uploads

pytestmark = pytest.mark.database("postgres")
ENDLESS = TINY.replace(b"200", b"None")
PROWLER = """
import contextlib, glob, os, socket
assert not [name for name in os.environ if "RAY" in name]
assert not glob.glob("{folder}") + glob.glob("/tmp/ray") + glob.glob("/dev/shm/plasma*")
assert not [fd for fd in glob.glob("/proc/*/fd/*") if "socket:" in os.path.realpath(fd)]
for family, place in {places}:
    with contextlib.suppress(PermissionError), socket.socket(family) as attempt:
        assert attempt.connect_ex(place), place
print("alone")
"""


@pytest.fixture(scope="module")
def cluster():
    soon = {"RAY_health_check_period_ms": "300", "RAY_health_check_initial_delay_ms": "1000"}
    with ray_cluster(**soon) as made, pytest.MonkeyPatch.context() as patch:
        for name, value in made.variables.items():
            patch.setenv(name, value)
        made.add()
        yield made


@contextlib.contextmanager
def serving(home, address, *options):
    """With no bubblewrap of its own. Yields the server, and a function that reads its log."""
    with (path := home / "log").open("a") as log:
        server = Served(home, "--ray", address, *options, log=log)
        server.environment["PATH"] = ""
        with server:
            yield server, path.read_text


def straight_to_grading(contest, name, source, dataset="e1"):
    with contest.database.write() as db:
        upload = uploads.Upload(source=source, filename="model.py", dataset=dataset)
        submission = uploads.store(db, accounts.named(db, name).id, upload)
        submission.run.stage, submission.run.no_checks = "grade", True
    return submission.uuid


def ended(uuid):
    until(lambda: time.sleep(0.3) or not admin("runs", "--active"), 120)
    return admin("show", uuid)


def sandboxes(node):
    with contextlib.suppress(psutil.Error):
        return [process for process in running(node.family()) if process.name() == "bwrap"]


def graders(node):
    """Ray's workers that have started a process."""
    found = []
    for process in running(node.family()):
        with contextlib.suppress(psutil.Error):
            found += [process] * bool(process.name().startswith("ray::") and process.children())
    return found


def stored(cluster, *wanted):
    """Those that are in the nodes' files, or in their object stores, which can spill to disk."""
    files = [path for path in cluster.folder.rglob("*") if path.is_file()]
    for node in cluster.nodes[:2]:
        for process in running(node.family()):
            if process.name() == "raylet":
                held = Path(f"/proc/{process.pid}/fd").iterdir()
                files += [fd for fd in held if "plasma" in os.path.realpath(fd) and fd.is_file()]
    return {each for content in map(Path.read_bytes, files) for each in wanted if each in content}


def test_neither_a_calls_rows_nor_its_result_can_spill_to_disk(cluster):
    """Ray's own `put` shows that the search would find them."""
    given, put = (os.urandom(200_000).hex().encode() for _ in range(2))
    client = Cluster(cluster.address)
    try:
        with client.lease(None, lambda: None) as lease:
            answer = finish(lease.call(lambda rows, *_: rows[::-1], given), lambda: None)
        held = ray.put(put)
        assert (answer, ray.get(held)) == (given[::-1], put)
        assert stored(cluster, given[:99], answer[:99], put[:99]) == {put[:99]}
    finally:
        client.close()


def test_hard_is_graded_where_it_can_reach_nothing_and_its_key_rests_on_no_disk(
    cluster, home, contest, ada, tmp_path
):
    (tmp_path / "hard.toml").write_text(SMALL_HARD)
    admin("season", "set", "--seconds", "hard=6", "--recipe", f"hard={tmp_path}/hard.toml")
    places = [
        (found.family.value, found.laddr if isinstance(found.laddr, str) else found.laddr[:2])
        for node in cluster.nodes
        for process in running(node.family())
        for found in process.net_connections("all")
        if found.status == "LISTEN" or (isinstance(found.laddr, str) and found.laddr)
    ]
    assert len(places) > 5
    prowler = TINY + PROWLER.format(folder=cluster.folder, places=places).encode()
    # So large that Ray puts the call in the object store.
    uuid = straight_to_grading(contest, "ada", prowler.ljust(200_000, b"\n"), "hard")
    options = "--device", "cpu", "--metrics-port", "0"
    with serving(home, cluster.client_address, *options) as (server, log):
        report = ended(uuid)["report"]
        assert (report["error"], report["isolation"]) == (None, "bubblewrap")
        assert "alone" in report["output"]
        assert server.client(ada.key).post(f"/api/submissions/{uuid}/cancel").status_code == 409
        scraped = httpx2.get(server.process.stdout.readline().split()[-1], trust_env=False).text
        mapped = psutil.Process(server.process.pid).memory_maps()
        assert not [each for each in mapped if "torch" in each.path]

    key = admin("season", "key")["key"]
    assert not stored(cluster, key.encode(), b'print("alone")')
    assert not list(cluster.folder.rglob("*.safetensors"))

    entries = [json.loads(line) for line in log().splitlines()]
    assert {"submission": uuid, "ending": "scored"}.items() <= entries[1].items()
    assert entries[2]["route"] == "/api/submissions/{uuid}/cancel"
    assert not [secret for secret in (key, ada.key) if secret in log() + scraped]
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(scraped)
        for sample in family.samples
    }
    assert samples["kit_stage_seconds_count", "scored", "grade", "hard"] == 1
    assert samples["kit_request_seconds_count", "POST", entries[2]["route"], "409"] == 1
    assert (samples["kit_runs", "queued"], samples["kit_database_up",]) == (0, 1)


def test_from_a_github_sign_in_through_a_failure_of_the_server_to_the_board(
    cluster, home, contest, organiser, browser, monkeypatch
):
    """Every step is taken in a browser, and nothing stands in for a part but GitHub."""
    contest.change(seconds={"hard": 12})
    monkeypatch.setenv("KIT_GITHUB_CLIENT_SECRET", SECRET)
    with listening(github({"id": 7, "login": "octocat"})) as provider:
        options = "--github-client-id", "id", "--github-url", provider, "--github-api-url", provider
        with serving(home, cluster.address, "--device", "cpu", *options) as (server, log):
            entrant, judge = Visit(browser, server.url, provider), Visit(browser, server.url)
            entrant.page.goto("/submit")
            entrant.follow("Sign in with GitHub")
            entrant.page.get_by_label("Train it even if").check()  # this machine may be busy
            entrant.send(TINY, "hard")

            def failed():
                """Kills whichever of Ray's workers is grading the run."""
                [run] = admin("runs")
                for process in graders(cluster.nodes[-1]) if run["state"] == "running" else ():
                    process.kill()
                return run["status"] == "failed" or time.sleep(0.2)

            until(failed, 180)
            entrant.sees("failed")
            entrant.sees("one attempt")
            assert log().count('"ending": "lost"') == 3
            judge.page.goto("/admin")
            judge.page.get_by_label("Your key").fill(organiser.key)
            judge.press("Sign in")
            judge.sees("octocat")
            judge.follow("model.py")
            judge.inspect("failed-by-the-server")
            judge.press("Refund")
            judge.press("Grade with no checks")
            entrant.follow("Submit")
            entrant.sees("1 Hard")

            until(lambda: time.sleep(0.3) or contest.board(), 120)
            run = admin("show", admin("runs")[0]["id"])
            assert (run["state"], run["check"], admin("review")) == ("scored", None, [])
            assert run["history"][0]["check"]["verdict"] == "pass"
            entrant.follow("Leaderboard")
            entrant.sees("You are number 1")
            assert contest.board() == [("octocat", run["score"])]
    assert "no GPU of a known model" in str(
        admin("season", "reset", "--reason", "why", "--gpu", "H100", "--yes")["warnings"]
    )


def test_cancelling_ends_the_sandbox_and_a_lost_node_costs_nothing(cluster, home, contest, ada):
    node = cluster.nodes[-1]
    with serving(home, cluster.address, "--device", "cpu") as (_, log):
        cancelled = straight_to_grading(contest, "ada", ENDLESS)
        until(lambda: (ada.run(cancelled)["progress"] or {}).get("curve"))
        started = sandboxes(node)
        assert started
        ada.post(f"/api/submissions/{cancelled}/cancel")
        until(lambda: not running(started), 20)

        moved = straight_to_grading(contest, "ada", TINY)
        until(lambda: ada.run(moved)["state"] == "running" and sandboxes(node))
        node.kill()
        cluster.add()
        run = ended(moved)
    assert (run["state"], len(run["history"]), ada.left("easy")) == ("scored", 1, 58)
    assert '"ending": "lost"' in log()


def test_a_run_waits_for_the_seasons_gpu_and_a_node_that_cannot_grade_gets_none(
    cluster, home, contest, ada
):
    """This node only claims a GPU."""
    admin("season", "set", "--gpu", "h100")
    uuid = ada.submit()
    with serving(home, cluster.address) as (server, log):
        until(lambda: "a GPU that is not here" in log())
        labels = "--labels=ray.io/accelerator-type=H100"
        node = cluster.add("--num-gpus=1", labels)
        until(lambda: "Ray gave this job one GPU, but the driver shows it 0" in log())
    node.kill()
    assert "Runs wait for a GPU" in server.said
    assert (ada.run(uuid)["state"], "A stage began" in log()) == ("queued", False)


def test_trials_with_no_clock_share_a_nodes_gpu(cluster, monkeypatch):
    """This node only claims a GPU, so no judge is started on it."""
    node = cluster.add("--num-gpus=1", "--num-cpus=3")
    monkeypatch.setattr(Cluster, "_prepare", lambda *_, **__: None)
    deadline = time.monotonic() + 60

    def patiently():
        assert time.monotonic() < deadline

    try:
        assert not ray_pool(cluster.address, "cuda", 3, timed=True).shares_gpus
        team = ray_pool(cluster.address, "cuda", 3, timed=False)
        with contextlib.ExitStack() as held:  # all three at once
            leases = [held.enter_context(worker.take_lease(patiently)) for worker in team.workers]
            assert len({ray.get(lease.actor.node.remote()) for lease in leases}) == 1
    finally:
        ray.shutdown()
        node.kill()


def test_a_sweep_runs_there_by_one_option_and_skips_an_unhealthy_node(cluster, home, tmp_path):
    source = TINY.replace(b"0.1", b"RATE").replace(b"class Model", b"RATE = 0\nclass Model")
    (tmp_path / "model.py").write_bytes(source)
    words = ["sweep", "--set", "RATE=0,1", "--dataset", "e1", "--steps", 20, "--no-checks"]
    words += ["--ray", cluster.client_address, "--device", "cpu", "--json"]
    (tmp_path / "empty" / "kit").mkdir(parents=True)
    (tmp_path / "empty" / "kit" / "__init__.py").touch()
    cluster.add(PYTHONPATH=str(tmp_path / "empty"))  # as if it had no kit
    swept = kit(*words, cwd=tmp_path, env={"PATH": ""})
    assert "cannot grade: No module named 'kit.jobs'" in swept.stderr
    assert json.loads(swept.stdout)["winner"], swept.stderr
    assert (tmp_path / "model-best.py").exists()
    assert (
        json.loads(kit("runs", "show", 1, "--json").stdout)["result"]["isolation"] == "bubblewrap"
    )

    refused = kit(*words, cwd=tmp_path, env={"RAY_AUTH_TOKEN": "0" * 64})
    assert (refused.returncode, "authentication token" in refused.stderr) == (2, True)


def test_grading_goes_on_when_the_head_is_back(cluster, home, contest, ada):
    """The last test, since it replaces every node."""
    with serving(home, cluster.client_address, "--device", "cpu") as (server, _):
        uuid = straight_to_grading(contest, "ada", TINY)
        until(lambda: ada.run(uuid)["state"] == "running")
        for node in cluster.nodes:
            node.kill()
        assert server.client().get("/healthz").is_success
        cluster.start_head()
        cluster.add()
        assert ended(uuid)["state"] == "scored"
        assert not psutil.Process(server.process.pid).children()  # it started no Ray of its own
