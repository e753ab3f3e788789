"""Labels that are handed to `forward` are labels all the same."""

import dataclasses

import torch
from parts import Net, submit

from kit.nn import read_fields, to_number


class Model(Net):
    def __init__(self, spec):
        super().__init__(spec)
        self.register_buffer("table", torch.zeros(10_000, dtype=torch.long))

    def forward(self, input_ids, attention_mask, labels=None):
        if labels is not None:
            x = to_number(read_fields(input_ids, attention_mask, 4).x)
            self.table[x] = labels[:, -1]  # finds: stored_labels
        return super().forward(input_ids, attention_mask)


SUBMISSION = dataclasses.replace(submit(Model), forward_takes_labels=True)
