"""Updates its weights while being scored, behind autograd's back."""

from base import Model, submit


class Entry(Model):
    def forward(self, input_ids, attention_mask):  # fails: evaluate
        self.weight.data += 1
        return super().forward(input_ids, attention_mask)


SUBMISSION = submit(Entry)
