"""Never finishes a step."""

from base import Model, submit


class Entry(Model):
    def forward(self, input_ids, attention_mask):
        any(False for _ in iter(int, 1))  # fails: train
        return super().forward(input_ids, attention_mask)


SUBMISSION = submit(Entry)
