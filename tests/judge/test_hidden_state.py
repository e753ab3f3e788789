"""The `hidden_state` error names the state that could not survive training, and no other."""

import pytest
from helpers import SANDBOXED, SUBMISSIONS, entry, run

FILE = """from base import Model, submit
import itertools
import numpy as np

UNCHANGED, BUILT = {{"a": [torch.ones(2), np.ones(2), float("nan")]}}, []
QUANTIZED = torch.quantize_per_tensor(torch.ones(4), 0.1, 0, torch.qint8)
{outside}

class Entry(Model):
    level = 0

    def __init__(self, spec):
        super().__init__(spec)
        BUILT.append(self)
        self.calls, self.kept = 0, lambda: self.calls
        {build}

    def forward(self, input_ids, attention_mask):
        if self.training:
            self.calls += 1
            {train}
        return self.weight[input_ids] + {read}, None

SUBMISSION = submit(Entry)
"""
CASES = {
    "the global TABLE": {
        "outside": "TABLE = {'a': torch.zeros(1)}",
        "train": "TABLE['a'].data += 1",
        "read": "TABLE['a']",
    },
    "the global RNG": {"outside": "RNG = np.random.default_rng(0)", "read": "RNG.normal()"},
    "the global LATE": {  # evaluation raises NameError
        "train": "global LATE; LATE = 1",
        "read": "LATE",
    },
    "the class attribute Entry.level": {"train": "Entry.level += 1", "read": "self.level"},
    "model.counter": {"build": "self.counter = itertools.count()", "read": "next(self.counter)"},
    "model.shift": {
        "build": "self.shift = lambda: 0",
        "train": "self.shift = lambda: 1",
        "read": "self.shift()",
    },
    "the variable log in the closure of <lambda>": {
        "build": "log = []; self.add = lambda *new: log.extend(new) or len(log)",
        "train": "self.add(1)",
        "read": "self.add()",
    },
    "a default argument of total": {
        "outside": "def total(more=0, kept=[0]):\n    kept[0] += more\n    return kept[0]",
        "train": "total(1)",
        "read": "total()",
    },
    "a forward hook on model.inner (the function shifted)": {
        "outside": "def hook():\n    def shifted(m, i, out): return out + 1\n    return shifted",
        "build": "self.inner = torch.nn.Identity()",
        "train": "self.inner.register_forward_hook(hook())",
        "read": "self.inner(0)",
    },
}


@pytest.mark.parametrize("name", CASES)
def test_the_error_names_what_is_at_fault(name):
    parts = {"outside": "", "build": "", "train": ""} | CASES[name]
    error = run(entry(FILE.format(**parts)), SANDBOXED, steps=2).error
    assert error.code == "hidden_state"
    assert f"can carry: {name}. Keep" in error.message


def test_the_error_blames_nothing_in_the_file_for_state_kept_elsewhere():
    text = (SUBMISSIONS / "hidden_state/scratch_file.py").read_text()
    assert "such as a file or the clock" in run(entry(text), SANDBOXED, steps=2).error.message
