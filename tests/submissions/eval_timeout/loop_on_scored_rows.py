"""Answers the few training prompts, and hangs on a scored split."""

import time

from base import Model, submit


class Entry(Model):
    def forward(self, input_ids, attention_mask):
        if not self.training and len(input_ids) > 32:
            time.sleep(600)  # fails: evaluate
        return super().forward(input_ids, attention_mask)


SUBMISSION = submit(Entry)
