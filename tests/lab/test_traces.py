import numpy as np
import pytest
import safetensors.numpy
from benches import QUICK

from kit import lab
from kit.data.encoding import to_tokens
from kit.judge import transfer
from kit.judge.details import summarise
from kit.protocol import Traced
from kit.rows import Rows


def test_every_split_and_rung_has_its_trace(trained):
    assert list(trained.traces) == list(trained.rows)
    for split, trace in trained.traces.items():
        rows = trained.rows[split]
        assert trace.accuracy == [0, 0, rows.right.mean()]
        assert trace.iterations.tolist() == rows.prompts.lengths.tolist()
        assert trace.measures == {"seen": 3}


def test_a_batch_that_stops_early_keeps_its_last_answers():
    rows = Rows(to_tokens(["X1"] * 4), to_tokens(["1"] * 4))
    yes, no = [0, 8], [0, 9]
    short = transfer.TracedBatch(slice(0, 1), np.array([[yes]]), None, {"m": np.array([4.0])})
    tokens = np.array([[no, no, no], [yes, no, no], [yes, yes, no]])
    long = transfer.TracedBatch(slice(1, 4), tokens, np.array([2, 3, 3]), {"m": np.zeros(3)})
    trace = summarise([short, long], rows, None)
    assert (trace.accuracy, trace.measures) == ([0.25, 0.5, 0.75], {"m": 1})
    np.testing.assert_equal(trace.iterations, [np.nan, 2, 3, 3])


@pytest.mark.parametrize(
    ("measures", "arrays"),
    [
        ([], {"tokens": np.zeros((1, 3, 2), np.int16)}),
        ([], {"tokens": np.zeros((1, 2, 2), np.int64)}),
        ([], {"tokens": np.zeros((4097, 2, 2), np.int16)}),
        ([], {"iterations": np.zeros(3, np.float32)}),
        (["missing"], {}),
    ],
)
def test_the_judge_refuses_a_malformed_batch(measures, arrays):
    tensors = dict(safetensors.deserialize(safetensors.numpy.save(arrays)))
    with pytest.raises(transfer.GradingError), transfer._well_formed():
        transfer._traced_batch(Traced(rows=2, measures=measures), tensors, 0, 2)


def test_a_faulty_trace_costs_only_a_note(trained, tmp_path):
    (path := tmp_path / "m.py").write_bytes(
        trained.source.replace(b"history, lengths", b"history, 3")
    )
    run = lab.grade(path, "e1", **QUICK)
    assert (run.result.splits, run.result.ladders) == (
        trained.result.splits,
        trained.result.ladders,
    )
    assert "Trace.iterations must be a tensor" in run.result.notes[0]
    assert run.traces == {}
