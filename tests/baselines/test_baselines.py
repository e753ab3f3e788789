"""The baselines run on every kind of dataset, and learn. The rule cases have their verdicts."""

import sys

import pytest
import torch
from helpers import SANDBOXED, entry, run

from benchmark import Budgeted, OptimizerSpec, Trace
from kit import paths
from kit.data import catalog
from kit.protocol import Setup, Start
from kit.runner import submission
from kit.runner.batches import Batches
from kit.runner.budget import Budget
from kit.runner.restore import Checkpoint
from kit.runner.snapshot import Snapshot
from kit.runner.train import Trainer

CPU = torch.device("cpu")


def source(name):
    return paths.baselines()[name].read_bytes()


@pytest.fixture(autouse=True)
def as_found():
    threads, gauge = torch.get_num_threads(), Budgeted.gauge
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
    torch.set_flush_denormal(False)
    Budgeted.gauge = gauge
    sys.modules.pop(submission.MODULE_NAME, None)


@pytest.mark.parametrize("dataset", ["e5", "medium", "hard-practice", "multiplication"])
@pytest.mark.parametrize("name", paths.baselines())
def test_it_trains_and_answers_alike_from_its_checkpoint(name, dataset):
    data, baseline = catalog.load(dataset), submission.load(paths.baselines()[name])
    sizes = data.info.model_dump(include={"vocab_size", "max_seq_len"})
    setup = Setup(device="cpu", threads=1, rlimits={}, seed=0, max_elements=10**9, **sizes)
    budget = Budget(Start(seconds=60, exact_steps=3, max_steps=None))
    Budgeted.gauge = budget.progress
    model, rebuilt = (submission.build_model(baseline, setup, CPU) for _ in range(2))
    built = Snapshot(model)
    Trainer(
        submission=baseline,
        model=model,
        bundle=submission.build_optimizer(baseline, model, OptimizerSpec(60, "cpu")),
        device=CPU,
        budget=budget,
        vocab_size=setup.vocab_size,
        send=lambda _: None,
    ).run(Batches(data.train.spread(8), CPU), 0)

    def answer(model):
        ids, mask, _, _ = Batches([*data.scored.values()][-1].spread(4), CPU).whole(flat=True)
        torch.manual_seed(0)
        with torch.no_grad():
            logits, auxiliary = submission.forward(model.eval(), ids, mask, setup.vocab_size)
        if isinstance(auxiliary, Trace):
            assert {step.shape for step in auxiliary.logits} <= {logits.shape}
        return logits

    untrained = answer(rebuilt)
    Checkpoint(b"".join(Snapshot(model, built).save())).load_into(rebuilt)
    assert answer(rebuilt).equal(answer(model))
    assert answer(model).isfinite().all()
    if name != "calculator":  # it rounds its tables, so three steps need not change an answer
        assert not answer(model).equal(untrained)


def test_fixed_steps_repeat_exactly_and_the_seed_matters():
    first, again = (run(source("pondernet"), steps=5, seed=1) for _ in range(2))
    other = run(source("pondernet"), SANDBOXED, steps=5, seed=2)
    times = {"train_seconds", "eval_seconds"}
    assert (first.status, first.steps) == ("scored", 5)
    assert first.model_dump(exclude=times) == again.model_dump(exclude=times)
    assert other.final_loss != first.final_loss


def test_the_digit_step_goes_deeper_than_it_was_trained():
    result = run(source("digit_step"), SANDBOXED, steps=2000)
    assert result.splits["ood"].accuracy > 3 * result.splits["ood"].constant


def test_harmonic_certifies_fresh_x_and_passes_every_check():
    result = run(source("harmonic"), SANDBOXED, steps=400, no_checks=False)
    assert (result.verdict, result.accuracy, result.ladders["seen_n"].certified) == ("pass", 1, 64)


@pytest.mark.parametrize("loss", ["", "training_loss=lambda z, y, _: F.cross_entropy(z, y)"])
def test_labels_reach_forward_where_the_answer_is_read_and_never_in_evaluation(loss):
    echo = entry(f"""
from base import Model, submit
from torch.nn import functional as F

class Echo(Model):
    def forward(self, input_ids, attention_mask, **more):
        assert list(more) == ["labels"] * self.training
        logits = 0 * super().forward(input_ids, attention_mask)[0]
        if self.training:
            assert (more["labels"][:, 0] == -100).all()
            logits = logits + 50 * F.one_hot(more["labels"].clamp_min(0), 17)
        return logits, None

SUBMISSION = submit(Echo, forward_takes_labels=True, {loss})
""")
    result = run(echo, SANDBOXED)
    assert (result.error, result.final_loss, result.accuracy) == (None, 0, 0)
