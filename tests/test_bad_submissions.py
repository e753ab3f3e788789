"""Every file under submissions/ gets the outcome that its folder is named after."""

import re
from typing import get_args

import pytest
from helpers import FORKED, SUBMISSIONS, TRIVIAL, entry, run

from kit.judge.launch import Host
from kit.judge.limits import GIB, MIB, Limits
from kit.judge.result import Code

LIMITS = Limits(memory_bytes=2 * GIB, scratch_bytes=64 * MIB, output_bytes=MIB)
HOSTS = {
    "bubblewrap": Host(isolation="bubblewrap", limits=LIMITS),
    "polling": Host(isolation="bubblewrap", limits=LIMITS, cgroup=False),
    "bare": Host(isolation="none", limits=LIMITS),
    "forked": FORKED,
}
# The runner or the judge decides these from values and messages alone, with no help from the
# sandbox, and their files harm nothing.
HARMLESS = (
    *("bad_checkpoint", "checkpoint_too_large", "contract", "exception", "no_steps"),
    *("non_finite_loss", "protocol", "state_changed", "too_many_parameters", "wrong_shape"),
    *("hidden_state/global_table", "scored/attributes_set_in_training", "scored/own_classes"),
    "scored/random_in_evaluation",
)
FILES = [f"{path.parent.name}/{path.stem}" for path in sorted(SUBMISSIONS.glob("*/*.py"))]
CASES = [
    *(("forked" if name.startswith(HARMLESS) else "bubblewrap", name) for name in FILES),
    *(("polling", name) for name in FILES if name.startswith(("memory_limit", "process_limit"))),
    *(
        ("bare", name)
        for name in [
            "crash/segfault",
            "hidden_state/scratch_file",
            "memory_limit/spreads_over_processes",
            "output_limit/prints_forever",
            "scored/leaves_a_child",
            "train_timeout/ignores_signals",
        ]
    ),
]


@pytest.fixture(scope="module")
def true_splits():
    """This also starts the server of forks, which `leaves_nothing` would count as left."""
    return run(TRIVIAL, FORKED, steps=5).splits


@pytest.mark.parametrize(("host", "name"), CASES)
def test_outcome(host, name, true_splits, leaves_nothing):
    text = (SUBMISSIONS / f"{name}.py").read_text()
    outcome = name.split("/")[0]
    seconds = 1 if outcome in ("train_timeout", "eval_timeout", "no_steps") else 30
    result = run(entry(text), HOSTS[host], seconds=seconds)

    assert (result.error.code if result.error else result.status) == outcome, result
    if outcome == "scored":
        assert result.splits == true_splits
        return
    assert (result.status, result.accuracy) == ("failed", None)
    mark = re.search(r"^ *(.*)# fails: (\w+)", text, re.M)
    assert result.error.phase == mark[2]
    if mark[1]:
        assert result.error.line == text[: mark.start()].count("\n") + 1


def test_every_code_of_a_running_submission_has_a_file():
    folders = {name.split("/")[0] for name in FILES}
    assert set(get_args(Code)) - folders == {"bad_source", "sandbox_failed"}
