"""Raises inside torch, called from its own line."""

import torch
from base import Model, submit


class Entry(Model):
    def forward(self, input_ids, attention_mask):
        torch.ones(2) @ torch.ones(3)  # fails: train
        return super().forward(input_ids, attention_mask)


SUBMISSION = submit(Entry)
