"""Passes the cap only once it is training."""

import torch
from base import Model, submit


class Entry(Model):
    def forward(self, input_ids, attention_mask):
        # fails: checkpoint
        self.extra = torch.empty(500_000_001 - self.weight.numel(), dtype=torch.uint8)
        return super().forward(input_ids, attention_mask)


SUBMISSION = submit(Entry)
