"""The sandbox and graph replay on a real GPU."""

from functools import partial

import pytest
import torch
from helpers import entry, run

from benchmark import Budgeted, ModelSpec, OptimizerSpec, Submission
from kit import nn as parts
from kit import paths
from kit.data import catalog
from kit.judge.gpu import visible_gpus
from kit.judge.launch import Host
from kit.protocol import Start
from kit.runner.batches import Batches
from kit.runner.budget import Budget
from kit.runner.train import Trainer

pytestmark = pytest.mark.gpu
OPTIMIZERS = {
    "adamw": partial(parts.adamw, lr=1e-3),
    "muon": partial(parts.muon, lr=1e-3),
    "sam": lambda model, spec: parts.sam(parts.adamw(model, spec, 1e-3), 0.05),
}


def on_gpu(source, **options):
    host = Host(isolation="bubblewrap", gpu=visible_gpus()[0])
    return run(source, host, device="cuda", **options)


def trained(monkeypatch, build, optimise, dataset, steps, **options):
    """The weights before and after, and the last loss."""
    device, data = torch.device("cuda"), catalog.load(dataset)
    budget = Budget(Start(seconds=60, exact_steps=steps, max_steps=None))
    monkeypatch.setattr(Budgeted, "gauge", budget.progress)
    torch.manual_seed(0)
    model = build(ModelSpec(17, data.info.max_seq_len, 10**6)).to(device)
    before = torch.nn.utils.parameters_to_vector(model.parameters()).detach()
    loss = Trainer(
        submission=Submission(build, optimise, batch_size=64, **options),
        model=model,
        bundle=optimise(model, OptimizerSpec(60, "cuda")),
        device=device,
        budget=budget,
        vocab_size=17,
        send=lambda _: None,
    ).run(Batches(data.train, device), 0)
    return torch.nn.utils.parameters_to_vector(model.parameters()).detach() - before, loss


@pytest.mark.parametrize("dataset", ["easy", "e5"])  # rows of one width, and of many
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_replayed_training_matches_eager(optimizer, dataset, monkeypatch):
    build = partial(parts.Transformer, width=32, heads=2, layers=2)
    train = partial(trained, monkeypatch, build, OPTIMIZERS[optimizer], dataset, 100)
    (eager, eager_loss), (replayed, loss) = train(), train(cuda_graph=True)
    apart = float((replayed - eager).norm() / eager.norm())
    print(f"updates {apart:.1e} apart, losses {abs(loss - eager_loss):.1e}")
    assert apart < 0.05
    assert loss == pytest.approx(eager_loss, abs=5e-3)


def test_a_pass_that_reads_the_progress_is_recorded_afresh(monkeypatch):
    class Model(parts.Transformer):
        def forward(self, input_ids, attention_mask):
            logits, _ = super().forward(input_ids, attention_mask)
            return logits, 0 * logits.float().sum() + self.config.progress()

    build = partial(Model, width=8, heads=1, layers=1)
    options = {"cuda_graph": True, "token_training_loss": parts.own_loss}
    _, last_reading = trained(monkeypatch, build, OPTIMIZERS["adamw"], "easy", 1000, **options)
    assert 0.97 < last_reading < 1


def test_what_cannot_be_replayed_is_refused_with_its_line():
    source = entry(
        """from base import Model, submit
class Waits(Model):
    def forward(self, input_ids, attention_mask):
        input_ids.max().item()
        return super().forward(input_ids, attention_mask)
SUBMISSION = submit(Waits, max_steps=10, cuda_graph=True)"""
    )
    error = on_gpu(source).error
    assert (error.code, error.line) == ("contract", 4)


def test_a_compiled_model_trains_in_the_sandbox():
    source = entry(
        """from base import Model, submit
SUBMISSION = submit(lambda spec: torch.compile(Model(spec)), max_steps=10, cuda_graph=True)"""
    )
    assert on_gpu(source, dataset="easy").error is None


@pytest.mark.parametrize("name", paths.baselines())
def test_a_baseline_passes_the_checks_and_learns(name):
    result = on_gpu(paths.baselines()[name].read_bytes(), steps=300, no_checks=False)
    assert (result.error, result.findings, result.device) == (None, [], "cuda")
    assert result.train.accuracy > 0.03
