import json
import math
import os
import signal
import subprocess
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median

import psutil
import pytest
from benches import LOOPER, QUICK, cli, plan
from helpers import KIT, SIMULATED, running

from kit import lab
from kit.judge.gpu import Gpu
from kit.judge.launch import Host
from kit.judge.result import Check
from kit.lab import sweeps, workers
from kit.lab.search import Search

HOST = Host(isolation="bubblewrap")
OPTIONS = ["--dataset", "e1", "--steps", "3", "--no-checks", "--device", "cpu", "--threads", "1"]


def test_a_sweep_survives_a_failure_and_an_interrupt_and_writes_the_winner(
    own_home, leaves_nothing
):
    """99 is no token, and 9 waits in silence."""
    waits = b"import time\nif FORCED == 9:\n    time.sleep(600)\n"
    Path("model.py").write_bytes(source := LOOPER.read_bytes() + waits)
    command = [*KIT, "sweep", "--set", "FORCED=99,8,9,0", *OPTIONS]
    default = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **default) as process:
        while "[2/4]" not in (line := process.stderr.readline()):
            assert line
        while len(lab.runs()) < 3:
            time.sleep(0.05)
        family = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        assert (process.wait(30), "Traceback" in process.stderr.read()) == (130, False)
    assert not running(family)
    assert [run.status for run in lab.runs()] == ["unfinished", "scored", "failed"]

    swept = json.loads(cli("sweep", "--set", "FORCED=99,0,8", *OPTIONS, "--json").stdout)
    assert (swept["resumed"], len(lab.runs(sweep=swept["id"]))) == (2, 4)
    assert [standing["constants"]["FORCED"] for standing in swept["standings"]] == ["8", "0", "99"]
    assert swept["leads"][0]["difference"] == swept["winner"]["accuracy"] > 0
    assert Path("model-best.py").read_bytes() == source.replace(b"FORCED = None", b"FORCED = 8")
    assert Path("model.py").read_bytes() == source
    assert "1 failed" in cli("sweep", "--set", "FORCED=99,0,8", *OPTIONS).stdout


def test_a_resumed_sweep_runs_a_killed_trial_again_but_not_one_that_crashed(own_home):
    ends = b"import os\nif FORCED:\n    os.kill(os.getpid(), FORCED)\n"
    Path("model.py").write_bytes(LOOPER.read_bytes() + ends)
    signals = {"FORCED": [int(signal.SIGKILL), int(signal.SIGSEGV)]}
    assert [lab.sweep(constants=signals, datasets="e1", **QUICK).resumed for _ in "12"] == [0, 1]
    ended = [(run.constants["FORCED"], run.error, run.result.error.killed) for run in lab.runs()]
    assert ended == [(9, "crash", True), (11, "crash", False), (9, "crash", True)]


def test_trials_at_once_are_held_to_cores_of_their_own(own_home):
    jobs, before = min(2, len(workers.physical_cores())), os.sched_getaffinity(0)
    Path("model.py").write_bytes(LOOPER.read_bytes() + b"import os\nprint(os.sched_getaffinity(0))")
    lab.sweep(datasets="e1", seeds=jobs, jobs=jobs, **QUICK)
    used = [cpu for run in lab.runs() for cpu in eval(run.result.output.split("\n")[0])]
    assert len(used) == len(set(used)) >= jobs
    assert os.sched_getaffinity(0) == before


def test_every_gpu_gets_a_worker_and_an_equal_share_of_whole_cores():
    gpus = [Gpu("H100", f"GPU-{number}", number) for number in range(3)]
    cores, host = [frozenset({n, n + 7}) for n in range(7)], Host(isolation="none", gpu=gpus[0])
    timed = partial(workers.divide, timed=True)
    made = timed(host, gpus, cores, None)
    assert [share.host.gpu for share in made] == gpus
    assert [core for share in made for core in share.cores] == cores[:6]
    assert len(timed(host, gpus, cores[:2], None)) == 2
    assert len(timed(HOST, [None], cores, None)) == 1
    with pytest.raises(lab.UsageError, match="from 1 to 7"):
        timed(HOST, [None], cores, 8)
    with pytest.raises(lab.UsageError, match=r"from 1 to 3.+with --steps trials can share a GPU"):
        timed(host, gpus, cores, 4)
    assert len(workers.divide(host, gpus, cores, None, timed=False)) == 3
    assert [s.host.gpu for s in workers.divide(host, gpus, cores, 6, timed=False)] == gpus * 2


@pytest.mark.skipif(len(workers.physical_cores()) < 2, reason="each trial needs a core")
def test_trials_share_a_gpu_and_one_that_lacks_memory_runs_again_alone(own_home, monkeypatch):
    """A trial has every core only if it is alone."""
    cpus = len(os.sched_getaffinity(0))
    greedy = f"import os\nif FORCED and len(os.sched_getaffinity(0)) < {cpus}:\n raise MemoryError"
    Path("model.py").write_bytes(LOOPER.read_bytes() + greedy.encode())
    monkeypatch.setattr(sweeps.inputs, "this_host", lambda *_: ("cuda", SIMULATED))
    options = {"steps": 2, "no_checks": True, "device": "cuda:0", "datasets": "e1", "jobs": 2}
    swept = lab.sweep(constants={"FORCED": [0, 8]}, **options)
    assert [standing.accuracy is not None for standing in swept.standings] == [True, True]
    ended = [(run.constants["FORCED"], run.error, run.result.device) for run in lab.runs()]
    assert ended[0] == (8, None, "cuda")
    assert set(ended[1:]) == {(0, None, "cuda"), (8, "memory_limit", "cuda")}


def test_a_winner_that_breaks_a_rule_gives_way(own_home):
    swept = sweeps.Sweep(id="")
    ranked = [
        (
            sweeps.Standing(constants={}, accuracy=0, value=value, datasets=[]),
            plan(source).trial.job,
        )
        for value, source in [(0.9, b"import socket"), (0.5, b"X = 1")]
    ]
    pool = workers.WorkerPool([workers.Share(HOST).worker()], "cpu", shares_gpus=False)
    with closing(sweeps.SweepRuns(pool, None, ranked[1][1], [], print)) as runs:
        runs.checked = Check(status="passed")
        assert sweeps._pick_winner(swept, ranked, runs) == b"X = 1"
    assert (swept.winner.value, ranked[0][0].check.status) == (0.5, "rejected")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"constants": {"WIDHT": [1]}}, "Did you mean WIDTH"),
        ({"constants": {"WIDTH": 64}}, "a list of values"),
        ({"constants": {"WIDTH": range(200), "LOOPS": range(200)}}, "40,000 trials"),
        ({"seeds": 0}, "seeds must be"),
        ({"seconds": 1, "steps": 1}, "not both"),
        ({"label": "x" * 201}, "200 characters"),
        ({"output": LOOPER}, "exists"),
    ],
)
def test_wrong_usage_is_refused_before_any_trial(own_home, options, words):
    with pytest.raises(lab.UsageError, match=words):
        lab.sweep(LOOPER, **options)
    assert lab.runs() == []


def test_a_file_that_is_rejected_runs_nothing(own_home):
    Path("model.py").write_text("import socket\n")
    done = cli("sweep")
    assert (done.exit_code, "model.py:1" in done.stdout, lab.runs()) == (1, True, [])
    done = cli("grade", "--seeds", 3, "--json")
    assert (done.exit_code, json.loads(done.stdout)["status"], len(lab.runs())) == (
        1,
        "rejected",
        1,
    )
    assert "import socket" in lab.report().page.read_text()


LOGGER = LOOPER.with_name("logger.py")
SEARCH = QUICK | {"datasets": "e1", "steps": 30}


def test_a_search_stops_weak_trials_ranks_by_its_objective_and_resumes(own_home):
    space = {"LEARNING_RATE": lab.Range(1e-5, 1e-1)}
    options = SEARCH | {"objective": "loss", "validate": 2}
    first = lab.sweep(LOGGER, space, trials=4, **options)
    swept = lab.sweep(LOGGER, space, trials=7, **options)
    runs = {repr(run.constants["LEARNING_RATE"]): run for run in lab.runs()}
    assert (swept.id, swept.resumed, len(runs), len(lab.runs())) == (first.id, 4, 7, 7)

    def halfway(run):
        return run.validation[0].splits["test"].loss + run.validation[0].splits["ood"].loss

    for number, run in enumerate(ordered := lab.runs()[::-1]):
        finished = [halfway(other) for other in ordered[:number] if other.status == "scored"]
        behind = len(finished) >= 3 and halfway(run) > median(finished)
        assert (run.error, run.result.steps) == (("stopped_early", 15) if behind else (None, 30))
    assert swept.standings[-1].stopped_early
    values = [standing.value for standing in swept.standings if not standing.stopped_early]
    assert values == sorted(values)
    final = runs[swept.winner.constants["LEARNING_RATE"]].validation[-1].splits
    assert values[0] == pytest.approx((final["test"].loss + final["ood"].loss) / 2)


def test_a_grid_is_ranked_by_a_logged_metric(own_home):
    command = ["sweep", LOGGER, "--set", "LEARNING_RATE=0.0,0.1", *OPTIONS, "-o", "best.py"]
    with pytest.raises(lab.UsageError, match="logged no entorpy; it logged calls"):
        cli(*command, "--objective", "min:entorpy")
    assert "min:entropy" in cli(*command, "--objective", "min:entropy").stdout
    assert "LEARNING_RATE = 0.1\n" in Path("best.py").read_text()
    cli(*command, "--objective", "max:entropy")
    assert "LEARNING_RATE = 0.0\n" in Path("best.py").read_text()
    assert len(lab.runs(status="scored")) == 2


def test_a_search_homes_in_and_never_repeats_a_setting():
    study, tried = Search({"LR": lab.Range.parse("1e-6..1")}, 40, 0, []), []
    while asked := study.ask(2):
        for setting in asked:
            tried.append(abs(math.log10(setting["LR"]) + 2))
            study.tell(setting, -tried[-1], [])
    assert (len(tried), min(tried) < 0.1, median(tried[20:]) < median(tried[:10])) == (40, 1, 1)
    small = Search({"W": lab.Range.parse("64..200:64"), "A": {"'a'": "a", "None": None}}, 9, 0, [])
    found = [tuple(setting.values()) for setting in small.ask(9)]
    assert (len(found), set(found)) == (6, {(w, a) for w in (64, 128, 192) for a in ("a", None)})


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--set LEARNING_RATE=1e-3..1", "needs --trials"),
        ("--set LEARNING_RATE=1..1e-3 --trials 2", "LOW..HIGH"),
        ("--trials 2", "something to search"),
        ("--objective tset", "it has test"),
    ],
)
def test_a_search_that_cannot_run_is_refused(words, message, own_home):
    with pytest.raises(lab.UsageError, match=message):
        cli("sweep", LOGGER, *OPTIONS, *words.split())
