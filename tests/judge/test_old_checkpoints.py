"""Checkpoints that earlier releases wrote are rescored to the answers that those releases gave."""

from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.numpy
from helpers import ROOT, SANDBOXED, job, old_source

from kit.judge.details import RunDetails
from kit.judge.rescore import SavedCheckpoint, rescore

MODELS = sorted(ROOT.glob("tests/checkpoints/*/*.py"))


def rescored(path):
    source = old_source(path)
    asked, details = job(source), RunDetails(tracing=False)
    saved = SavedCheckpoint(
        checkpoint=path.with_suffix(".safetensors").read_bytes(),
        source=source,
        info=asked.dataset.info,
        result=SimpleNamespace(
            seed=74, steps=3, final_loss=1.0, parameters=1, train_seconds=1.0, started_from=None
        ),
        changed=[],
    )
    result = rescore(asked, saved, SANDBOXED, lambda _: None, details)
    assert (result.status, result.error) == ("scored", None)
    assert not [note for note in result.notes if "checkpoint" in note]
    return details.predicted["test"]


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_the_answers_are_those_of_the_release(path):
    expected = safetensors.numpy.load_file(path.with_suffix(".answers"))["test"]
    assert len(np.unique(expected)) > 3
    assert np.array_equal(rescored(path), expected)
