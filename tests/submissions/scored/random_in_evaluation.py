"""Samples in evaluation, which the shared seed makes repeatable."""

import torch
from base import Model, submit


class Entry(Model):
    def forward(self, input_ids, attention_mask):
        noise = 0 if self.training else 1e-3 * torch.randn(*input_ids.shape, 1)
        return self.weight[input_ids] + noise, None


SUBMISSION = submit(Entry)
