"""Returns logits for one position only."""

from base import Model, submit


class Entry(Model):
    def forward(self, input_ids, attention_mask):  # fails: train
        return super().forward(input_ids[:, -1], attention_mask)


SUBMISSION = submit(Entry)
