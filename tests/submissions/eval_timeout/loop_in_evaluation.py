"""Trains, and then never answers."""

from base import Model, submit


class Entry(Model):
    def forward(self, input_ids, attention_mask):
        if not self.training:
            any(False for _ in iter(int, 1))  # fails: evaluate
        return super().forward(input_ids, attention_mask)


SUBMISSION = submit(Entry)
