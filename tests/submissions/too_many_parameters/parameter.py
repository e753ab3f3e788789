"""One element over the cap, in a parameter."""

import torch
from base import Model, submit


class Entry(Model):
    def __init__(self, spec):
        super().__init__(spec)
        # fails: build
        extra = spec.maximum_model_state_elements + 1 - self.weight.numel()
        self.extra = torch.nn.Parameter(torch.empty(extra, dtype=torch.uint8), False)


SUBMISSION = submit(Entry)
