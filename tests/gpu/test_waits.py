"""Neither the kit nor a baseline makes the host wait for the GPU in an ordinary step."""

import pytest
import torch
from forks import in_fork
from helpers import entry
from training import waits_in_a_step

from benchmark import ModelSpec
from kit import paths
from kit.nn import Loop
from kit.runner import machine

MODEL = """from base import Model, submit
from torch.nn import functional as F
class Mine(Model):
    def forward(self, input_ids, attention_mask):
        {}
        return super().forward(input_ids, attention_mask)
def reusing(ask):
    return lambda model, spec: OptimizerBundle(
        torch.optim.SGD(model.parameters(), 0.1), should_reuse_batch=ask
    )
SUBMISSION = submit(Mine, {})"""


@pytest.mark.parametrize(
    ("line", "options", "waits"),
    [
        ("", "", 0),
        ("", "training_loss=lambda logits, labels, _: F.cross_entropy(logits, labels)", 0),
        ("", "token_training_loss=lambda b: F.cross_entropy(b.logits.mT, b.labels)", 0),
        ("", "reusing(lambda at: at.current_batch_uses < 2)", 0),
        # Planted, to show that waits are counted.
        ("", "reusing(lambda at: at.loss > 1)", 1),
        ("int(input_ids.max())", "", 1),
        ("input_ids[attention_mask].tolist()", "", 2),
        ("torch.tensor([1, 2], device=input_ids.device)", "", 1),
    ],
)
def test_a_step_waits_only_where_the_file_does(line, options, waits, gpu):
    assert in_fork(gpu, waits_in_a_step, entry(MODEL.format(line, options))) == waits


@pytest.mark.parametrize("name", paths.baselines())
def test_no_baseline_waits(name, gpu):
    source = paths.baselines()[name].read_bytes()
    assert in_fork(gpu, waits_in_a_step, source, "e5") == 0


def loops_after_asking_whether_to_read():
    loop, depth = Loop(ModelSpec(17, 8, 100)), torch.tensor([1, 3], device=machine.CUDA)
    return loop.due(depth), loop.most(depth), loop.due(depth)


def test_asking_a_loop_whether_to_read_does_not_stop_it_reading_t(gpu):
    assert in_fork(gpu, loops_after_asking_whether_to_read) == (True, 3, False)
