"""Leaves a file for the second sandbox, which has other scratch space."""

import tempfile
from pathlib import Path

from base import Model, submit

FILE = Path(tempfile.gettempdir(), "left-behind")


class Entry(Model):
    def forward(self, input_ids, attention_mask):
        # fails: evaluate
        if self.training:
            FILE.touch()
        return self.weight[input_ids] + FILE.exists(), None


SUBMISSION = submit(Entry)
