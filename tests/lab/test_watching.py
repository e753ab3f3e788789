"""Held-out curves and own metrics, from real runs."""

import json
import struct
from pathlib import Path

import pytest
import torch
from benches import QUICK, cli, dataset
from helpers import TRIVIAL, entry
from tensorboardX.proto.event_pb2 import Event

from kit import lab
from kit.judge.job import Job
from kit.runner.metrics import Metrics

LOGGER = Path(__file__).with_name("logger.py")
OPTIONS = QUICK | {"steps": 250, "keep": True}


@pytest.fixture(scope="module")
def watched(kit_home):
    return lab.grade(LOGGER, "e1", validate=4, **OPTIONS)


def test_validation_changes_no_weight_and_no_curve(watched):
    plain = lab.grade(LOGGER, "e1", **OPTIONS)
    assert watched.read_checkpoint() == plain.read_checkpoint()
    assert [point.step for point in plain.curve] == [*range(3, 250, 3), 250]
    assert [p[::2] for p in watched.curve] == [p[::2] for p in plain.curve]
    assert [p[::2] for p in watched.metrics["bias"]] == [p[::2] for p in plain.metrics["bias"]]
    assert [point.step for point in watched.validation] == [63, 125, 188, 250]
    assert (plain.validation, watched.result.notes) == ([], [])


def test_the_last_point_is_the_trained_model(watched):
    sampled, rows = watched.validation[-1].splits["test"], dataset("e1").scored["test"]
    assert len(rows) <= 512
    assert sampled.accuracy == watched.result.splits["test"].accuracy
    table = (model := watched.model()).head(model.embed.weight).detach()
    pairs = zip(rows.prompts.to_lists(), rows.answers.to_lists(), strict=True)
    given, right = torch.tensor([x for p, a in pairs for x in zip(p[-len(a) :], a, strict=True)]).T
    expected = torch.nn.functional.cross_entropy(table[given], right)
    assert sampled.loss == pytest.approx(float(expected), rel=0.05)  # the model has dropout


def test_a_metric_is_the_mean_since_the_point_before(watched):
    values = {name: [p.value for p in points] for name, points in watched.metrics.items()}
    assert values["calls"] == [*range(2, 249, 3), 250]
    assert set(values["width"]) == {8}
    assert values["entropy"] == pytest.approx([point.loss for point in watched.curve])
    assert 0 < values["right"][-1] < 1


def test_the_curves_reach_the_report_and_tensorboard(watched, tmp_path):
    charts = {c.title: c for c in lab.report(watched, output=tmp_path / "r.html").charts}
    assert charts["calls"].lines[0].points[0] == (3, 2)
    drawn = {line.name: line.points for line in charts["Held-out loss"].lines}
    assert drawn["test"] == [(p.step, p.splits["test"].loss) for p in watched.validation]
    shown = json.loads(cli("runs", "show", watched.id, "--json").stdout)
    assert (shown["metrics"]["calls"][0]["value"], len(shown["result"]["validation"])) == (2, 4)

    for _ in range(2):
        assert cli("runs", "export", watched.id, "--tensorboard", tmp_path / "tb").exit_code == 0
    [file] = (tmp_path / "tb").glob("*/*")
    data, scalars = file.read_bytes(), {}
    while data:  # a record is its length, a checksum, the event and another checksum
        [size] = struct.unpack("<Q", data[:8])
        event, data = Event.FromString(data[12 : 12 + size]), data[16 + size :]
        scalars |= {(v.tag, event.step): v.simple_value for v in event.summary.value}
    assert scalars["metrics/calls", 250] == 250
    assert scalars["validation_loss/test", 63] == pytest.approx(drawn["test"][0][1])
    assert scalars["score/mean", 250] == pytest.approx(watched.accuracy)


SLOW_TO_EVALUATE = """from base import Model, submit
import time
class Slow(Model):
    built = None
    def forward(self, input_ids, attention_mask):
        if self.training:
            Slow.built = Slow.built or time.monotonic()
            self.config.log(clock=time.monotonic() - Slow.built)
        elif not Slow.built:
            Slow.built = time.sleep(0.3) or 1
        return super().forward(input_ids, attention_mask)
SUBMISSION = submit(Slow, max_steps=None)
"""


def test_the_clock_stops_for_the_judge_and_for_the_file(kit_home):
    options = QUICK | {"steps": None, "seconds": 1.5, "validate": 8}
    run = lab.grade(entry(SLOW_TO_EVALUATE).decode(), "e1", **options)
    assert run.status == "scored", run.result.error
    paused = 0.3 * (len(run.validation) - 1)
    assert paused >= 0.9
    for seconds in (
        run.result.train_seconds,
        run.curve[-1].seconds,
        run.metrics["clock"][-1].value,
    ):
        assert 0.75 < seconds < 1.5 + paused / 2


def test_a_failure_in_validation_costs_only_a_note(kit_home):
    source = LOGGER.read_text().replace("self.calls += 1", "1 / (self.calls != 2 or self.training)")
    source = source.replace("hidden = F", "self.calls += 1; hidden = F")
    run = lab.grade(source, "e1", validate=3, **QUICK | {"steps": 6})
    assert (run.status, run.validation) == ("scored", [])
    assert run.result.notes[0].startswith("Validation stopped at step 2: ZeroDivisionError")


def test_nothing_is_watched_on_secret_data(kit_home, tmp_path):
    secret = dataset("hard-practice")
    secret = type(secret)("hard", secret.info.model_copy(update={"tier": "hard"}), secret.splits)
    assert not Job(source=TRIVIAL, dataset=secret).start(1).metrics
    with pytest.raises(lab.UsageError, match="secret"):
        lab.grade(LOGGER, secret, validate=2, reveal=True, **QUICK)
    with pytest.raises(lab.UsageError, match="secret"):
        lab.debug(LOGGER, secret)
    with pytest.raises(lab.UsageError, match="--objective are not available"):
        lab.sweep(LOGGER, datasets=secret, objective="loss", reveal=True, steps=1)
    revealed = lab.grade(LOGGER, secret, reveal=True, **QUICK)
    assert revealed.curve
    with pytest.raises(lab.UsageError, match="secret"):
        lab.export_tensorboard(revealed, tmp_path)


def test_the_wrong_kind_of_argument_is_explained():
    with pytest.raises(lab.UsageError, match="give a run's id"):
        lab.run("last")
    with pytest.raises(lab.UsageError, match="Submission object"):
        lab.grade(object())


def test_what_cannot_be_logged_costs_one_note():
    metrics = Metrics(torch.device("cpu"), (notes := []).append)
    for _ in range(2):
        metrics.log({"a b": 1, "text": "1", "nan": float("nan"), "good": True})
        metrics.log({f"m{number}": number for number in range(20)})
        assert metrics.take() == {"good": 1} | {f"m{number}": number for number in range(13)}
    assert len(notes) == 4


def test_logging_compiles_into_one_graph():
    metrics, graphs = Metrics(torch.device("cpu"), print), []

    @torch.compile(fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph)
    def double(x):
        metrics.log({"x": x, "constant": 5})
        return 2 * x

    for value in (1.0, 2.0, 6.0):
        double(torch.full((2,), value, requires_grad=True))
    assert (metrics.take(), len(graphs)) == ({"x": 3, "constant": 5}, 1)
