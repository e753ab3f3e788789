"""Opening a kept model, starting from one, and training in the caller's process."""

import json
import random
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import safetensors.numpy
import safetensors.torch
import torch
from benches import LOOPER, QUICK, cli, dataset
from helpers import ROOT, SANDBOXED, old_source

from benchmark import OptimizerBundle, Submission
from kit import lab
from kit.judge.export import named_weights
from kit.judge.job import EarlierWeights, Job
from kit.lab import kept
from kit.protocol import Setup
from kit.runner import local

LOGGER = Path(__file__).with_name("logger.py")


@pytest.fixture(scope="module")
def base(kit_home):
    return lab.grade(LOGGER, "e1", keep=True, **QUICK | {"steps": 30})


def same(first, second):
    return first.keys() == second.keys() and all(
        v.equal(second[k].to_dense()) for k, v in first.items()
    )


def test_the_model_opens_and_its_export_loads_by_name(base, tmp_path):
    draws = random.getstate(), torch.get_rng_state().tolist()
    model = base.model()
    assert (model.calls, model.training) == (30, False)
    assert draws == (random.getstate(), torch.get_rng_state().tolist())

    path = tmp_path / "w"
    assert cli("runs", "export", base.id, "--weights", path).exit_code == 0
    fresh = type(model)(model.config)
    fresh.load_state_dict(safetensors.torch.load_file(path))
    assert same(fresh.state_dict(), model.state_dict())
    with pytest.raises(lab.UsageError, match="exists"):
        lab.export_weights(base, path)


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("tests/checkpoints/*/*.py")), ids=lambda path: path.stem
)
def test_a_checkpoint_of_an_earlier_release_opens(path):
    info, prompts = (data := dataset("e1")).info, data.scored["test"].prompts
    spec = {"vocab_size": info.vocab_size, "max_seq_len": info.max_seq_len}
    setup = Setup(device="cpu", threads=1, rlimits={}, seed=74, max_elements=10**9, **spec)
    stored = old_source(path), path.with_suffix(".safetensors").read_bytes(), setup
    model = local.rebuilt(*stored, 0)
    assert same(safetensors.torch.load(named_weights(*stored, SANDBOXED)), model.state_dict())
    if path.stem != "generators":  # whose answers depend on the batches that came before
        expected = safetensors.numpy.load_file(path.with_suffix(".answers"))["test"]
        ids, mask = torch.tensor(prompts.ids).long(), torch.tensor(prompts.mask())
        assert (
            model(ids, attention_mask=mask)[0].argmax(-1)[mask].tolist() == expected[mask].tolist()
        )


def test_a_run_starts_from_kept_weights_and_says_so(base):
    options = QUICK | {"no_checks": False, "constants": {"LEARNING_RATE": 0.0}, "keep": True}
    run = lab.grade(LOGGER, "e1", start_from=base.id, **options)
    assert same(run.model().state_dict(), base.model().state_dict())
    assert run.started_from == run.result.started_from == base.id
    assert f"from the weights of run {base.id}" in run.result.notes[0]
    assert f"(from run {base.id})" in cli("runs", "--limit", 1).stdout
    # The file itself is legal, but nothing has checked what trained those weights.
    assert (run.result.check.verdict, run.verdict) == ("pass", "review")
    assert "did not pass the checks" in run.result.findings[0].message
    with pytest.raises(lab.UsageError, match="one source"):
        lab.summarise([run, replace(run, started_from=None)])


def test_the_checks_train_from_scratch():
    earlier = EarlierWeights(run=1, weights=b"", dataset_digest="", verdict="pass")
    job = Job(source=b"", dataset=dataset("e1"), start_from=earlier, validate=3)
    assert job.start(1).weights
    assert not (job.control().start(1).weights or job.control().start(1).validations)


def test_weights_that_do_not_fit_fail_the_run_by_name(base):
    run = lab.grade(LOOPER, "e1", start_from=base, constants={"WIDTH": 4}, **QUICK)
    assert run.error == "contract"
    assert "size mismatch for embed.weight" in run.result.error.message


def test_a_model_of_secret_data_stays_shut(base):
    revealed = replace(base)
    revealed.setting.info.tier = "hard"
    for attempt in (revealed.model, lambda: kept.earlier_weights(revealed, False)):
        with pytest.raises(lab.UsageError, match="secret"):
            attempt()


def test_debugging_trains_the_weights_that_grading_does(base):
    threads = torch.get_num_threads()
    done = lab.debug(LOGGER, "e1", steps=30, device="cpu", threads=1, profile=True)
    assert same(done.model.state_dict(), base.model().state_dict())
    assert [p[::2] for p in done.metrics["bias"]] == [p[::2] for p in base.metrics["bias"]]
    assert done.splits["test"].accuracy == base.result.splits["test"].accuracy
    assert (done.profile.waits, torch.get_num_threads()) == ([], threads)


def test_a_breakpoint_and_the_profile_point_into_the_original_file(own_home, monkeypatch):
    looper = LOOPER.read_text().replace("def squash", "from layers import squash\ndef unused")
    Path("model.py").write_text(looper)
    Path("layers.py").write_text(
        "import time\ndef squash(h):\n breakpoint()\n time.sleep(0.02)\n return h * h.max().item()"
    )
    stops = set()
    monkeypatch.setattr(
        sys, "breakpointhook", lambda: stops.add(str(sys._getframe(1)).split(",", 1)[1])
    )
    shown = cli("debug", "--dataset", "e1", "--steps", 2, "--device", "cpu", "--profile").stdout
    assert stops == {f" file '{Path('layers.py').absolute()}', line 3, code squash>"}
    slowest, waits = shown.split("backward pass\n")[1].split("would wait for a GPU")
    assert "layers.py:4  time.sleep" in slowest.splitlines()[0]
    assert waits.split()[-6:] == ["1", "layers.py:5", "return", "h", "*", "h.max().item()"]
    assert json.loads(cli("runs", "--json").stdout) == []


def test_a_submission_object_is_debugged_and_its_exception_comes_through(base):
    def failing(logits, labels, _):
        raise KeyError("mine")

    entry = Submission(
        type(base.model()), lambda model, _: OptimizerBundle(torch.optim.SGD(model.parameters(), 1))
    )
    done = lab.debug(entry, "e1", steps=20, device="cpu")
    assert done.curve[-1].loss < done.curve[0].loss
    with pytest.raises(KeyError, match="mine"):
        lab.debug(replace(entry, training_loss=failing), "e1", device="cpu")
