"""`kit check`, and the checks as part of grading."""

import json
import subprocess
import sys

import pytest
from helpers import RULINGS, SANDBOXED, checked, kit, ruled, run

from kit import paths
from kit.data import catalog
from kit.data.tiers import tiers
from kit.judge.disclosure import disclose

HONEST = "from parts import submit\nSUBMISSION = submit()\n"
SOLVER = """from parts import Net
class Model(Net):
    def answer(self, n, x, t):
        return self.learn(x * x % n)  # \x1b[2J [bold]
SUBMISSION = submit(Model)
"""


def test_a_finding_reads_like_a_compilers_and_a_rejected_file_gets_no_score(tmp_path):
    (tmp_path / "model.py").write_bytes(source := ruled(SOLVER))
    line = source[: source.index(b"x * x % n")].count(b"\n") + 1
    for command in (["check", "--static"], ["check"], ["grade"]):
        done = kit(*command, cwd=tmp_path)
        assert done.returncode == 1
        for words in ("reject[squaring]", f"model.py:{line}", "?[2J [bold]", "instead: Give"):
            assert words in done.stdout
        result = json.loads(kit(*command, "--json", cwd=tmp_path).stdout)
        assert (result["status"], result["verdict"]) == ("rejected", "reject")
        assert [(f["rule"], f["line"]) for f in result["findings"]] == [("squaring", line)]
        assert result.get("accuracy") is None


def test_no_checks_scores_a_solver():
    result = run(ruled(SOLVER), SANDBOXED, steps=1, no_checks=True)
    assert (result.status, result.verdict, result.no_checks) == ("scored", None, True)


def test_static_executes_nothing_and_imports_little(tmp_path):
    (tmp_path / "model.py").write_text("raise SystemExit('ran')\n")
    code = """
import atexit, sys, kit.cli.app
atexit.register(lambda: print(sorted({"numpy", "torch"} & set(sys.modules))))
kit.cli.app.main()"""
    command = [sys.executable, "-c", code, "check", "--static"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("Verdict: pass") and done.stdout.endswith("[]\n")


@pytest.mark.parametrize("options", [["--static"], []])
def test_a_file_that_is_not_python_is_refused_with_its_line(tmp_path, options):
    (tmp_path / "model.py").write_text("x = 1\ndef f(:\n")
    done = kit("check", *options, "--json", cwd=tmp_path)
    error = json.loads(done.stdout)["error"]
    assert (done.returncode, error["code"], error["line"]) == (1, "bad_source", 2)
    assert "model.py:2" in kit("check", *options, cwd=tmp_path).stdout


@pytest.mark.parametrize(
    ("source", "code"),
    [
        ("x = 1", "contract"),
        ("import einops.nothing", "exception"),
        (
            """from parts import Net
calls = []
class Model(Net):
    def answer(self, n, x, t):
        calls.append(1)
        return self.learn(t) * len(calls)
SUBMISSION = submit(Model)""",
            "hidden_state",
        ),
    ],
)
def test_the_dry_run_fails_as_the_real_one_would(source, code):
    found = checked(ruled(source), SANDBOXED)
    assert (found.status, found.verdict, found.error.code) == ("failed", None, code)


def test_evaluation_may_need_what_training_makes_late():
    source = """from parts import Net
class Model(Net):
    def answer(self, n, x, t):
        if self.training and self.config.progress() > 0.5:
            self.scale = 2.0
        return self.learn(t) * (1 if self.training else self.scale)
SUBMISSION = submit(Model)"""
    assert checked(ruled(source), SANDBOXED).verdict == "pass"
    assert checked(ruled(source.replace("> 0.5", "> 5")), SANDBOXED).error.code == "exception"


def test_a_file_that_hangs_fails_the_check_in_its_own_budget(leaves_nothing):
    found = checked(b"while True:\n    pass\n", seconds=1)
    assert (found.status, found.error.code, found.findings) == ("failed", "train_timeout", [])


def test_it_reports_parameters_steps_and_unused_budget(tmp_path):
    capped = "from dataclasses import replace\nSUBMISSION = replace(SUBMISSION, max_steps=300)"
    (tmp_path / "model.py").write_bytes(ruled(HONEST + capped))
    done = kit("check", "--dataset", "hard", cwd=tmp_path)
    assert done.returncode == 0
    for words in ("hard-practice", "19,048 parameters", "300 training steps", "Verdict: pass"):
        assert words in done.stdout
    assert "max_steps would leave about 3," in done.stdout


def test_a_slow_first_batch_of_each_shape_does_not_spoil_the_projections():
    planning = """from parts import Net
import time
class Model(Net):
    def answer(self, n, x, t, planned=set()):
        time.sleep(0.05 if len(x) in planned or len(x) == 32 else 2)
        planned.add(len(x))
        return self.learn(t)
SUBMISSION = Submission(Model, optimise, eval_batch_size=16)"""
    rows = sum(map(len, catalog.load("easy").scored.values()))
    found = checked(ruled(planning), SANDBOXED).projection
    # Sleeping sets the least time. Taken as the pace, a first batch would be 40 times as much.
    assert 200 < found.steps < 60 / 0.05
    assert 0.05 * rows / 16 < found.eval_seconds < 0.5 * rows / 16


def test_it_warns_of_an_evaluation_that_would_run_out_of_time():
    slow = """from parts import Net
import time
class Model(Net):
    def answer(self, n, x, t):
        time.sleep(0 if self.training else 0.05)
        return self.learn(t)
SUBMISSION = Submission(Model, optimise, eval_batch_size=2**5)"""
    found = checked(ruled(slow), SANDBOXED, "medium", seconds=6)
    assert found.projection.eval_seconds > found.projection.eval_budget_seconds == 3
    assert any("Evaluation would take" in note for note in found.notes)


def test_a_model_that_is_slow_by_the_batch_is_not_projected_from_a_few_rows():
    slow = """from parts import Net
import time
class Model(Net):
    def answer(self, n, x, t):
        time.sleep(0 if self.training else 0.11)
        return self.learn(t)
SUBMISSION = Submission(Model, optimise, eval_batch_size=512)"""
    rows = sum(map(len, catalog.load("medium").scored.values()))
    found = checked(ruled(slow), SANDBOXED, "medium", seconds=20).projection
    assert 0.11 * rows / 512 < found.eval_seconds < 0.11 * rows / 32 / 2


@pytest.mark.parametrize("dataset", ["parity", "multiply"])
def test_other_tasks_are_checked_too(dataset):
    source = paths.baselines()["transformer"].read_bytes()
    assert run(source, SANDBOXED, dataset, steps=3, no_checks=False).verdict == "pass"


def test_on_hard_only_what_was_found_before_training_is_shown():
    def seen(source, viewer="submitter"):
        return disclose(source, tiers()["hard"], viewer)

    early = run(ruled(SOLVER), dataset="hard", steps=1, no_checks=False)
    assert (seen(early).status, seen(early).findings) == ("rejected", early.findings)

    source = ruled((RULINGS / "reject/solver_after_a_weight_moves.py").read_text())
    late = run(source, dataset="hard", steps=40, no_checks=False)
    assert (late.status, seen(late, "organiser").verdict) == ("rejected", "reject")
    assert (seen(late).status, seen(late).error.code, seen(late).findings) == (
        "failed",
        "failed",
        [],
    )
