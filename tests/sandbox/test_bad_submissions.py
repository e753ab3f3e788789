"""Every file under submissions/ gets the outcome that its folder is named after."""

import re
from dataclasses import replace
from typing import get_args

import pytest
from helpers import SUBMISSIONS, TRIVIAL, entry, run

from kit.judge.launch import Host
from kit.judge.limits import GIB, MIB, Limits
from kit.judge.result import Code
from kit.sandbox import selftest

LIMITS = Limits(memory_bytes=4 * GIB, scratch_bytes=64 * MIB, output_bytes=MIB)
FILES = [f"{path.parent.name}/{path.stem}" for path in sorted(SUBMISSIONS.glob("*/*.py"))]
# The runner or the judge decides these from values and messages alone, whatever the back end.
UNAIDED = ("eval_timeout", "no_steps", "train_timeout/loop", "train_timeout/stops")
UNCONFINED = [
    "crash/segfault",
    "hidden_state/scratch_file",
    "memory_limit/spreads_over_processes",
    "output_limit/prints_forever",
    "scored/leaves_a_child",
    "train_timeout/ignores_signals",
]


@pytest.fixture(scope="module")
def true_splits():
    return run(TRIVIAL, Host(isolation=selftest.choose(), limits=LIMITS), steps=5).splits


@pytest.mark.parametrize("name", [name for name in FILES if not name.startswith(UNAIDED)])
def test_outcome(backend, name, true_splits, leaves_nothing):
    assert_outcome(Host(isolation=backend, limits=LIMITS), name, true_splits)


@pytest.mark.parametrize("name", [name for name in FILES if name.startswith(("memory", "process"))])
def test_outcome_without_a_cgroup(backend, name, true_splits, leaves_nothing):
    assert_outcome(Host(isolation=backend, limits=LIMITS, cgroup=False), name, true_splits)


@pytest.mark.parametrize("name", [name for name in FILES if name.startswith(UNAIDED)])
def test_outcome_by_the_clock(name, true_splits, leaves_nothing):
    assert_outcome(Host(isolation="bubblewrap", limits=LIMITS), name, true_splits)


@pytest.mark.parametrize("name", UNCONFINED)
def test_outcome_unconfined(name, true_splits, leaves_nothing):
    assert_outcome(Host(isolation="none", limits=LIMITS), name, true_splits)


def assert_outcome(host, name, true_splits):
    text = (SUBMISSIONS / f"{name}.py").read_text()
    outcome = name.split("/")[0]
    if (host.isolation, name) == ("landlock", "scratch_limit/fills_shm"):
        outcome = "exception"  # it has no /dev/shm
    if outcome == "memory_limit":  # little, since filling memory is slow
        host = replace(host, limits=replace(LIMITS, memory_bytes=768 * MIB))
    seconds = 1 if outcome in ("train_timeout", "eval_timeout", "no_steps") else 30
    result = run(entry(text), host, seconds=seconds)

    assert (result.error.code if result.error else result.status) == outcome, result
    if outcome == "scored":
        assert result.splits == true_splits
        return
    assert (result.status, result.accuracy) == ("failed", None)
    mark = re.search(r"^ *(.*)# fails: (\w+)", text, re.M)
    assert result.error.phase == mark[2]
    if mark[1] and (host.isolation, outcome) != ("landlock", "scratch_limit"):  # no write fails
        assert result.error.line == text[: mark.start()].count("\n") + 1


def test_every_code_of_a_running_submission_has_a_file():
    folders = {name.split("/")[0] for name in FILES}
    assert set(get_args(Code)) - folders == {"bad_source", "sandbox_failed", "stopped_early"}
