"""`cuda_graph=True` trains what eager passes would, or else says why it has stopped replaying."""

import numpy as np
import pytest
from forks import in_fork
from helpers import SANDBOXED, run
from training import trained

from kit import paths

FILE = """import random, torch
from torch import nn
from torch.nn import functional as F
from benchmark import OptimizerBundle, Submission
from kit import nn as parts
CALLS = 0
class Model(nn.Module):
    def __init__(self, spec):
        super().__init__()
        self.config, self.embed, self.head = spec, nn.Embedding(17, 16), nn.Linear(16, 17)
        self.norm, self.loop, self.calls = nn.BatchNorm1d(16), parts.Loop(spec), 0
        self.on_cpu = torch.zeros(())
        self.register_buffer("mean", torch.zeros(16))
    def forward(self, input_ids, attention_mask):
        global CALLS
        h = self.embed(input_ids).cumsum(1)
        {forward}
        return self.head(h), None
class Descent(torch.optim.SGD):
    def zero_grad(self, set_to_none=True):
        super().zero_grad({to_none})
    @torch.no_grad()
    def step(self):
        for p in (p for p in self.param_groups[0]["params"] if p.grad is not None):
            {update}
def optimise(model, spec):
    return {bundle}
SUBMISSION = Submission(Model, optimise, batch_size=64, cuda_graph={on}, {options})
"""
DEFAULTS = {
    "forward": "",
    "to_none": True,
    "update": "p -= 0.1 * p.grad",
    "bundle": "OptimizerBundle(Descent(model.parameters()))",
    "options": "",
}


def source(on, **parts):
    return FILE.format(**DEFAULTS | parts, on=on).encode()


def both(gpu, steps, parts):
    return [in_fork(gpu, trained, source(on, **parts), steps) for on in (False, True)]


def assert_alike(eager, replayed):
    assert np.linalg.norm(replayed.moved - eager.moved) < 0.02 * np.linalg.norm(eager.moved)
    assert replayed.loss == pytest.approx(eager.loss, rel=0.01)


CALLBACK = "OptimizerBundle(Descent(model.parameters()), should_reuse_batch=lambda at: {} is ...)"
REPLAYED = {
    "plain": {},
    "dropout": {"forward": "h = F.dropout(h, 0.5)"},
    "batch norm": {"forward": "h = self.norm(h.mT).mT"},
    "a buffer that is replaced": {
        "forward": "h = h - self.mean; self.mean = self.mean + h.detach().mean((0, 1)) / 9"
    },
    "a tensor that is only kept": {"forward": "self.kept = h[:1].expand(3, -1, -1)"},
    "a callback that resets a carried tensor": {
        "forward": "h = h - self.mean; self.mean = self.mean + h.detach().mean((0, 1))",
        "bundle": CALLBACK.format("model.mean.mul_(at.completed_steps % 3)"),
    },
    "a callback that sets the same value": {
        "bundle": CALLBACK.format("setattr(model, 'scale', at.completed_steps * 0.0)")
    },
    "T loops": {
        "forward": "h = self.loop.repeat(torch.sin, parts.steps_needed(input_ids, attention_mask), h)"  # noqa: E501
    },
    "adamw": {"bundle": "OptimizerBundle(torch.optim.AdamW(model.parameters(), 0.01))"},
    "muon": {"bundle": "parts.muon(model, spec, 0.01)"},
    "sam": {"bundle": "parts.sam(parts.adamw(model, spec, 0.01), 0.05)"},
    "an optimizer that keeps a gradient": {
        "update": "p -= p.grad - 0.9 * self.state[p].get('g', p.grad); self.state[p]['g'] = p.grad"
    },
}


@pytest.mark.parametrize("case", REPLAYED)
def test_replayed_training_matches_eager(case, gpu):
    eager, replayed = both(gpu, 30, REPLAYED[case])
    assert (replayed.notes, replayed.python_passes <= 6) == ([], True)
    assert_alike(eager, replayed)


REFUSED = {
    "line 17 waits for the GPU": {"forward": "h = h / h.max().item()"},
    "each pass changes model.calls": {"forward": "self.calls += 1; h = h / self.calls"},
    "each pass changes CALLS": {"forward": "CALLS += 1; h = h / CALLS"},
    "random numbers on the CPU": {"forward": "h = h * random.random()"},
    "kept on the CPU": {"forward": "h = h / self.on_cpu.add_(1)"},
    "cannot be recorded": {"forward": "h = F.dropout(h, 0.5); torch.cuda.synchronize()"},
    ".data of a tensor is replaced": {"update": "p.data = p.data - 0.1 * p.grad"},
    "does not set the gradients to None": {"to_none": False},
    "Use token_training_loss": {"options": "training_loss=lambda z, y, _: F.cross_entropy(z, y)"},
    "model.calls changes between passes": {
        "forward": "h = h * self.calls",
        "bundle": CALLBACK.format("setattr(model, 'calls', at.completed_steps % 2)"),
    },
    "an array on the CPU changes": {
        "forward": "h = h * self.on_cpu",
        "bundle": CALLBACK.format("model.on_cpu.fill_(at.completed_steps % 2)"),
    },
    "the class attribute Model.count": {
        "forward": "Model.count = getattr(Model, 'count', 0) + 1e-9; h = h + Model.count"
    },
    "gave different results from an eager one": {
        "forward": "h = h * (3 if torch.cuda.is_current_stream_capturing() else 1)"
    },
}


@pytest.mark.parametrize("reason", REFUSED)
def test_a_pass_that_cannot_be_replayed_trains_eagerly_with_a_note(reason, gpu):
    eager, replayed = both(gpu, 20, REFUSED[reason])
    assert [reason in note for note in replayed.notes] == [True], replayed.notes
    assert replayed.python_passes >= 20
    assert_alike(eager, replayed)


def test_a_callbacks_late_change_is_followed_at_once(gpu):
    change = "setattr(model, 'calls', 1 + 4 * (at.completed_steps > 25))"
    eager, replayed = both(
        gpu, 40, {"forward": "h = h * self.calls", "bundle": CALLBACK.format(change)}
    )
    assert (replayed.notes, replayed.python_passes) == ([], 7)
    assert_alike(eager, replayed)


def test_a_pass_is_recorded_afresh_as_the_budget_is_spent(gpu):
    follows = source(
        True,
        forward="self.kept = 0 * h.sum() + self.config.progress()",
        options="token_training_loss=lambda batch: batch.auxiliary",
    ).replace(b"self.head(h), None", b"self.head(h), self.kept")
    replayed = in_fork(gpu, trained, follows, 250)
    assert replayed.notes == []
    assert replayed.loss == pytest.approx(203 / 250)  # recorded at steps 3, 103 and 203


@pytest.mark.parametrize(
    "name", [name for name, path in paths.baselines().items() if "cuda_graph" in path.read_text()]
)
def test_a_baseline_that_asks_for_replay_gets_it(name, gpu):
    replayed = in_fork(gpu, trained, paths.baselines()[name].read_bytes(), 7, "e5")
    assert replayed.notes == []
    assert replayed.python_passes <= 6


def test_on_a_cpu_the_option_changes_nothing():
    parts = REFUSED["Use token_training_loss"] | {"forward": "h = h * h.shape[1]"}
    off, on = (run(source(on, **parts), SANDBOXED, "e5", steps=20) for on in (False, True))
    assert (on.error, on.notes, on.final_loss) == (None, [], off.final_loss)
