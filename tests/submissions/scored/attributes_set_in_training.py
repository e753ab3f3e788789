"""Evaluation depends on a float, a flag and a tensor that only training sets."""

from base import Model, submit


class Entry(Model):
    def forward(self, input_ids, attention_mask):
        logits = self.weight[input_ids]
        if self.training:
            self.scale, self.ready, self.last = 2.0, True, logits.mean()
        return logits if self.training else logits * self.scale + self.last * self.ready, None


SUBMISSION = submit(Entry)
