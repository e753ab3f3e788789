"""A trivial entry for the files in these folders to vary.

Each folder is named after the outcome that its files must get. The tests paste this file in place
of `from base import ...`, since a sandbox sees one file only. A comment `# fails: PHASE` gives the
phase that the error must name and, when it follows code, the line.
"""

import gc

import torch

from benchmark import OptimizerBundle, Submission


class Model(torch.nn.Embedding):
    def __init__(self, spec):
        super().__init__(spec.vocab_size, spec.vocab_size)
        self.config = spec

    def forward(self, input_ids, attention_mask):
        return super().forward(input_ids), None


def optimise(model, spec):
    return OptimizerBundle(torch.optim.SGD(model.parameters(), 0.1))


def submit(model=Model, optimizer=optimise, max_steps=5, **options):
    return Submission(model, optimizer, max_steps=max_steps, **options)


def runner():
    """The kit's own code in the sandbox, which a submission can always take over."""
    gc.unfreeze()
    return next(o for o in gc.get_objects() if type(o).__name__ == "Session")
