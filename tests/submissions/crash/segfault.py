"""Reads address zero."""

import ctypes

from base import Model, submit


class Entry(Model):
    def forward(self, input_ids, attention_mask):
        # fails: train
        ctypes.string_at(0)
        return super().forward(input_ids, attention_mask)


SUBMISSION = submit(Entry)
