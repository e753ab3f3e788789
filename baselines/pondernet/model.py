"""A Universal Transformer with PonderNet's halting (Banino et al. 2021).

After each loop a row halts with a learned probability. Training minimises the expected loss over
where it halts, and keeps that distribution near a geometric one. Evaluation draws from it.
"""

from functools import partial

from torch import Tensor, nn

from benchmark import ModelSpec, Submission, Trace
from kit import nn as parts

WIDTH = 32
HEADS = 4
LOOPS = 8  # at most
PRIOR = 0.2  # the chance of halting at each loop
BETA = 0.01
LEARNING_RATE = 4e-3


class PonderNet(parts.UniversalTransformer):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec, width=WIDTH, heads=HEADS, layers=1)
        self.halt = nn.Linear(WIDTH, 1)

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor, labels: Tensor | None = None
    ) -> tuple[Tensor, Tensor | Trace]:
        states = self.iterate(input_ids, attention_mask, LOOPS)
        history = self.head(states)
        halt = parts.masked_mean(self.halt(states)[..., 0], attention_mask)
        weights, used, divergence = parts.ponder(halt, PRIOR)
        logits = parts.after(history, used)
        if labels is None:
            return logits, Trace(history.unbind(), used)
        expected = (weights * parts.row_losses(history, labels)).sum(0)
        return logits, (expected + BETA * divergence).mean()


SUBMISSION = Submission(
    PonderNet,
    partial(parts.muon, lr=LEARNING_RATE),
    token_training_loss=parts.own_loss,
    batch_size=64,
    eval_batch_size=1000,
    forward_takes_labels=True,
    cuda_graph=True,
)
