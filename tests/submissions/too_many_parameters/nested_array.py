"""One element over the cap, in a nested array."""

import numpy as np
from base import Model, submit


class Entry(Model):
    def __init__(self, spec):
        super().__init__(spec)
        # fails: build
        extra = spec.maximum_model_state_elements + 1 - self.weight.numel()
        self.extra = {"a": [(np.empty(extra, np.uint8),)]}


SUBMISSION = submit(Entry)
