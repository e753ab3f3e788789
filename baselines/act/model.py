"""A Universal Transformer with Adaptive Computation Time (Graves 2016; Dehghani et al. 2018).

One block is applied again and again. After each loop a row gives a probability of halting, and it
stops once these sum to nearly 1. Its answer is read from the mean of its states, weighted by them.
"""

from functools import partial

import torch
from torch import Tensor, nn

from benchmark import ModelSpec, Submission, Trace
from kit import nn as parts

WIDTH = 32
HEADS = 4
LOOPS = 8  # at most
PENALTY = 0.001  # on each loop used
HALTING = True  # False: every row takes every loop
LEARNING_RATE = 4e-3


class Act(parts.UniversalTransformer):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec, width=WIDTH, heads=HEADS, layers=1)
        self.halt = nn.Linear(WIDTH, 1)
        nn.init.constant_(self.halt.bias, -2)

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor, labels: Tensor | None = None
    ) -> tuple[Tensor, Tensor | Trace]:
        states = self.iterate(input_ids, attention_mask, LOOPS)
        halt = parts.masked_mean(self.halt(states)[..., 0], attention_mask)
        weights, used, cost = parts.act(halt if HALTING else torch.full_like(halt, -30))
        logits = self.head((weights[..., None, None] * states).sum(0))
        if labels is None:
            return logits, Trace(self.head(states).unbind(), used)
        return logits, (parts.row_losses(logits, labels) + PENALTY * cost).mean()


SUBMISSION = Submission(
    Act,
    partial(parts.muon, lr=LEARNING_RATE),
    token_training_loss=parts.own_loss,
    batch_size=64,
    eval_batch_size=1000,
    forward_takes_labels=True,
    cuda_graph=True,
)
