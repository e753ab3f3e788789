"""Neither the kit nor a baseline makes the host wait for the GPU in an ordinary step."""

import pytest
from forks import in_fork
from helpers import entry
from training import waits_in_a_step

from kit import paths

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
