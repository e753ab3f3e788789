"""The kit's reader of a checkpoint's header agrees with the safetensors library."""

import json
import random
import tracemalloc

import numpy as np
import pytest
import safetensors
import safetensors.numpy
import safetensors.torch
import torch
from helpers import entry, run

from kit import tensorfile
from kit.runner.restore import Checkpoint
from kit.runner.snapshot import Snapshot
from kit.runner.tensors import as_bytes, view_of


def accepted(read, data):
    try:
        read(data)
    except (ValueError, safetensors.SafetensorError):
        return False
    return True


@pytest.mark.parametrize(
    "name", ["bool", "bfloat16", "float8_e4m3fn", "uint16", "int64", "float32"]
)
def test_a_view_equals_what_the_library_wrote(name):
    dtype = getattr(torch, name)
    made = {"grid": torch.arange(6).reshape(2, 3), "none": torch.ones(0, 4), "one": torch.tensor(1)}
    made = {key: value.to(dtype) for key, value in made.items()}
    metadata, entries, body = tensorfile.contents(safetensors.torch.save(made, {"note": "é"}))
    assert (metadata, entries.keys()) == ({"note": "é"}, made.keys())
    for key, tensor in made.items():
        view = view_of(body, entries[key])
        assert (view.dtype, view.shape) == (dtype, tensor.shape)
        assert torch.equal(as_bytes(view), as_bytes(tensor))


def test_a_forged_header_is_refused_exactly_when_the_library_refuses_it():
    chance, verdicts = random.Random(0), set()
    values = [0, 1, 2, 3, 4, 6, 12, 24, -1, -6, 2.0, True, None, "6", 2**70]
    for _ in range(3000):
        header = {
            "a": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]},
            "b": {"dtype": "I16", "shape": [6], "data_offsets": [24, 36]},
        }
        tensor, field = header[chance.choice("ab")], chance.choice(list(header["a"]))
        if field == "dtype":
            tensor[field] = chance.choice(["U8", "F16", "I32", "F64", "X", 4])
        else:
            tensor[field][chance.randrange(len(tensor[field]))] = chance.choice(values)
        text = json.dumps(header).encode()
        data = len(text).to_bytes(8, "little") + text + bytes(chance.choice([36, 36, 36, 35, 48]))
        verdicts.add(verdict := accepted(tensorfile.contents, data))
        assert verdict == accepted(safetensors.deserialize, data), header
    assert verdicts == {True, False}


def test_reading_the_header_copies_no_tensor():
    data = safetensors.numpy.save({"w": np.zeros(2**22, np.float32)})
    tracemalloc.start()
    tensorfile.contents(data)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < len(data) / 100


def test_neither_runner_needs_three_times_the_weights_to_evaluate():
    """The file prints its process's peak memory, in the trainer and in the evaluator."""
    source = """
import torch
from base import Model, submit
class Large(Model):
    def __init__(self, spec):
        super().__init__(spec)
        self.large = torch.nn.Parameter(torch.ones({}))
    def forward(self, input_ids, attention_mask):
        print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
        return self.weight[input_ids] * self.large[0], None
SUBMISSION = submit(Large)
"""
    small, large = (
        1024 * max(map(int, run(entry(source.format(count)), steps=1).output.split()))
        for count in (1, 2**25)
    )
    assert 1.5 < (large - small) / (4 * 2**25) < 2.5


def test_a_loaded_model_shares_no_memory_with_its_checkpoint():
    """The probes load one checkpoint several times, and change the weights in between."""

    def build():
        model = torch.nn.Linear(2, 2)
        model.resized, model.array = torch.ones(1), np.ones(1)
        return model

    built = Snapshot(trained := build())
    trained.resized, trained.new, trained.array = torch.ones(3), torch.ones(3), np.ones(3)
    data = b"".join(Snapshot(trained, built).save())
    before = bytearray(data)
    Checkpoint(data).load_into(loaded := build())
    for tensor in Snapshot(loaded).tensors.values():
        tensor.add_(1)
    assert (data == before, loaded.new.tolist()) == (True, [2, 2, 2])
