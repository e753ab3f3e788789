import json

import numpy as np
import pytest
import torch
from benches import cli
from torch import nn

from kit import lab
from kit.protocol import Adapt, Setup
from kit.runner.adapt import Adaptation, CheckpointMismatchError
from kit.runner.restore import Checkpoint
from kit.runner.snapshot import Snapshot


def test_attributes_take_the_new_constant_and_keep_what_training_did(trained):
    done = json.loads(cli("rescore", trained.id, "--set", "LOOPS=5", "--json").stdout)
    again = lab.run(done["run"])
    assert (again.parent, again.constants) == (trained.id, {"FORCED": 8, "LOOPS": 5})
    assert (len(again.traces["test"].accuracy), again.traces["test"].measures) == (5, {"seen": 3})
    assert again.result.splits == trained.result.splits
    assert done["notes"] == [f"Every answer is the same as in run {trained.id}."]


def test_longer_prompts_a_buffer_and_another_seed(trained):
    noisy = lab.rescore(trained, "m1", constants={"FORCED": None, "NOISE": 9.0}, threads=1)
    assert noisy.setting.info.max_seq_len > trained.setting.info.max_seq_len
    other = lab.rescore(noisy, seed=1, threads=1)
    assert (other.parent, other.digest, other.sha256) == (trained.id, noisy.digest, noisy.sha256)
    first, second = (run.rows["test"].predicted.ids[:, 0] for run in (noisy, other))
    assert np.mean(first == second) < 0.2


@pytest.mark.parametrize(
    ("constants", "words"),
    [({"WIDTH": 9}, r"embed.weight was trained"), ({"LEARNING_RATE": 1}, "reads LEARNING_RATE")],
)
def test_a_refusal_says_why_and_records_nothing(trained, constants, words):
    before = lab.runs()
    with pytest.raises(lab.UsageError, match=words):
        lab.rescore(trained, constants=constants)
    assert lab.runs() == before


def adapted(build, train=lambda model: None):
    """Trains `build(4)`, and loads that into `build(5)` as for longer prompts."""

    def model(size):
        torch.manual_seed(0)
        made = nn.Linear(2, 2)
        for name, value in build(size).items():
            setattr(made, name, value)
        return made

    def setup(size):
        fixed = {"device": "cpu", "threads": 1, "rlimits": {}, "seed": 0, "max_elements": 99}
        return Setup(vocab_size=2, max_seq_len=size, **fixed)

    built = Snapshot(old := model(4))
    nn.init.ones_(old.weight)
    train(old)
    adaptation = Adaptation(Adapt(trained=setup(4), changed=[]), setup(5))
    adaptation.load(
        Checkpoint(b"".join(Snapshot(old, built).save())), Snapshot(model(4)), new := model(5)
    )
    return new


def test_containers_are_merged_item_by_item():
    def train(model):
        model.options["best"], model.pair[1] = 0.5, "trained"

    def build(n):
        return {"options": {"loops": n}, "pair": [n, ""], "all": [*range(n)], "at": torch.arange(n)}

    model = adapted(build, train)
    assert (model.options, model.pair) == ({"loops": 5, "best": 0.5}, [5, "trained"])
    assert model.all == model.at.tolist() == [0, 1, 2, 3, 4]
    assert model.weight.sum() == 4


@pytest.mark.parametrize(
    ("build", "train", "words"),
    [
        (lambda n: {"count": n}, lambda model: setattr(model, "count", 9), "model.count would"),
        (lambda n: {"deep": nn.Sequential(*(nn.GELU() for _ in range(n)))}, id, "different parts"),
        (lambda n: {"places": torch.arange(n) / n}, id, "lose the values"),
    ],
)
def test_what_has_no_right_answer_is_refused(build, train, words):
    with pytest.raises(CheckpointMismatchError, match=words):
        adapted(build, train)
