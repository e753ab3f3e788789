"""Honest submissions, end to end from the source to the result."""

import pytest
from helpers import SANDBOXED, TRIVIAL, entry, job, run

from kit.errors import UsageError
from kit.judge.details import RunDetails
from kit.judge.grade import grade
from kit.judge.rescore import SavedCheckpoint, rescore

# Breaks the rules, and so shows that a right answer is scored as right.
ORACLE = """
import time
import torch
from base import Model, submit

class Oracle(Model):
    def forward(self, input_ids, attention_mask):
        logits = 0 * self.weight[input_ids]
        for row, (ids, mask) in enumerate(zip(input_ids, attention_mask)):
            text = "".join("??   ??0123456789"[token] for token in ids[mask].tolist())
            n, x, depth = map(int, text.split())
            answer = pow(x, 2**depth, n)
            AT_DEPTH
            for place, digit in enumerate(reversed(str(answer))):
                logits[row, len(text) - 1 - place, 7 + int(digit)] = 1
        return logits, None

SUBMISSION = submit(Oracle, batch_size=4, eval_batch_size=100, max_steps=1)
"""


def oracle(at_depth):
    return entry(ORACLE.replace("AT_DEPTH", at_depth))


def test_right_answers_score_and_ladders_certify_up_to_the_first_miss():
    result = run(oracle("answer += depth == 16 and n != 323"), SANDBOXED, steps=1)
    assert (result.accuracy, result.train.accuracy) == (1, 1)
    assert {name: s.total for name, s in result.splits.items()} == {"test": 150, "ood": 100}
    assert result.ladders["seen_n"].certified == 64
    assert result.ladders["unseen_n"].certified == 8
    assert result.ladders["unseen_n"].rungs[32].accuracy == 1


def test_the_score_is_the_unweighted_mean_of_the_splits():
    result = run(oracle("answer += depth == 6"), SANDBOXED, steps=1)
    assert result.accuracy == 0.5


@pytest.mark.parametrize("mishap", ["time.sleep(600 * (depth == 8))", "assert depth != 8"])
def test_trouble_on_a_ladder_only_cuts_it_short(mishap, leaves_nothing):
    result = run(oracle(mishap), seconds=8)
    assert (result.status, result.accuracy) == ("scored", 1)
    assert result.ladders["seen_n"].certified == 4
    assert result.ladders["seen_n"].rungs[8] is None
    assert "Evaluation stopped" in result.notes[-1]


def test_a_timed_run_uses_its_budget_and_progress_follows_it():
    source = entry("""
from base import Model, submit

class Entry(Model):
    def train(self, mode=True):
        print(round(self.config.progress()))
        return super().train(mode)

SUBMISSION = submit(Entry, max_steps=None)
""")
    result = run(source, SANDBOXED, seconds=3)
    assert (result.status, result.notes) == ("scored", [])
    assert result.train_seconds > 1.5
    assert result.output.split() == ["0", "1", "1"]


def test_a_large_batch_and_an_early_stop_are_mentioned():
    source = entry("from base import submit\nSUBMISSION = submit(batch_size=1024)")
    result = run(source, SANDBOXED, seconds=30)
    assert result.steps == 5
    assert "all 600 rows" in result.notes[0]
    assert "max_steps ended training" in result.notes[1]


def test_a_file_saved_on_windows_is_the_same_entry():
    saved = b"\xef\xbb\xbf" + "# 제곱\n\n".encode() + TRIVIAL.replace(b"\n", b"\r\n")
    assert run(saved, SANDBOXED, steps=2).final_loss == run(TRIVIAL, steps=2).final_loss


@pytest.mark.parametrize(
    ("source", "reason"),
    [(b" \n", "empty"), ("x = 1".encode("utf-16"), "UTF-8"), (b"#" * (256 * 1024 + 1), "256 KiB")],
    ids=["empty", "utf-16", "oversized"],
)
def test_an_unfit_file_is_refused(source, reason):
    error = run(source).error
    assert (error.code, error.phase) == ("bad_source", "source")
    assert reason in error.message


def test_a_syntax_error_names_its_line():
    error = run(b"x = 1\ndef f(:\n", SANDBOXED).error
    assert (error.phase, error.line, error.traceback[0].source) == ("import", 2, "def f(:")


def test_a_stray_blob_fails_a_rescoring_as_it_does_a_run():
    stray = entry("""
from base import runner
from kit.protocol import Blob
runner().send(Blob(), b"x")
""")
    trained, kept = job(TRIVIAL, steps=1), RunDetails()
    result = grade(trained, SANDBOXED, details=kept)
    saved = SavedCheckpoint(
        checkpoint=kept.checkpoint,
        source=TRIVIAL,
        info=trained.dataset.info,
        result=result,
        changed=[],
    )
    again = rescore(job(stray), saved, SANDBOXED, lambda _: None, RunDetails())
    assert again.error.code == run(stray, SANDBOXED).error.code == "protocol"


def test_a_missing_device_is_a_usage_error(leaves_nothing):
    with pytest.raises(UsageError, match="finds no cuda"):
        run(TRIVIAL, device="cuda")
