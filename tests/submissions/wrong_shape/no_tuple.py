"""Forgets the auxiliary value."""

from base import Model, submit


class Entry(Model):
    def forward(self, input_ids, attention_mask):  # fails: train
        return self.weight[input_ids]


SUBMISSION = submit(Entry)
