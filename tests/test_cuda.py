"""The sandbox and the baselines on a real GPU."""

import pytest
from helpers import entry, run

from kit import paths
from kit.judge.gpu import visible_gpus
from kit.judge.launch import Host

pytestmark = pytest.mark.gpu


def on_gpu(source, **options):
    host = Host(isolation="bubblewrap", gpu=visible_gpus()[0])
    return run(source, host, device="cuda", **options)


def test_a_compiled_model_trains_in_the_sandbox():
    source = entry(
        """from base import Model, submit
SUBMISSION = submit(lambda spec: torch.compile(Model(spec)), max_steps=10)"""
    )
    assert on_gpu(source, dataset="easy").error is None


@pytest.mark.parametrize("name", paths.baselines())
def test_a_baseline_passes_the_checks_and_learns(name):
    result = on_gpu(paths.baselines()[name].read_bytes(), steps=300, no_checks=False)
    assert (result.error, result.findings, result.device) == (None, [], "cuda")
    assert result.train.accuracy > 0.03
