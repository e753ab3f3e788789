"""Raises only in evaluation."""

from base import Model, submit


class Entry(Model):
    def forward(self, input_ids, attention_mask):
        assert self.training  # fails: evaluate
        return super().forward(input_ids, attention_mask)


SUBMISSION = submit(Entry)
