"""Deep Thinking (Bansal et al. 2022): learn on easy rows, think for longer on hard ones.

A convolutional block is repeated. Recall shows it the input at every loop, so that it cannot forget
the question. The progressive loss starts it from the state after a random number of loops, so that
it cannot count them. Together they let it run far longer than it was trained to.
"""

import random
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmark import ModelSpec, Submission, Trace
from kit import nn as parts

WIDTH = 48
LOOPS = 12
TEST_LOOPS = 100
RECALL = True
PROGRESSIVE = 0.5  # that loss's share; the rest is on the answer after every loop has run
LEARNING_RATE = 2e-3


def convolution(inputs: int = WIDTH) -> nn.Conv1d:
    return nn.Conv1d(inputs, WIDTH, 3, padding=1, bias=False)


class DeepThinking(nn.Module):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.config = spec
        self.project, self.recall = (convolution(spec.vocab_size + n) for n in (0, WIDTH))
        self.block = nn.Sequential(convolution(), nn.ReLU(), convolution())
        self.head = nn.Linear(WIDTH, spec.vocab_size)

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor, labels: Tensor | None = None
    ) -> tuple[Tensor, Tensor | Trace]:
        real = attention_mask[:, None]
        prompt = F.one_hot(input_ids, self.config.vocab_size).mT.float() * real
        states = [self.project(prompt).relu() * real]
        for _ in range(TEST_LOOPS if labels is None else LOOPS):
            states.append(self.think(states[-1], prompt, real))
        logits = self.head(states[-1].mT)
        if labels is None:
            return logits, Trace([self.head(state.mT) for state in states[1:]])

        loss = (1 - PROGRESSIVE) * parts.row_losses(logits, labels)
        if PROGRESSIVE:
            state = states[skipped := random.randrange(LOOPS)].detach()
            for _ in range(random.randint(1, LOOPS - skipped)):
                state = self.think(state, prompt, real)
            loss = loss + PROGRESSIVE * parts.row_losses(self.head(state.mT), labels)
        return logits, loss.mean()

    def think(self, state: Tensor, prompt: Tensor, real: Tensor) -> Tensor:
        state = self.recall(torch.cat([state, prompt * RECALL], 1)) * real
        return torch.relu(state + self.block(state)) * real


SUBMISSION = Submission(
    DeepThinking,
    partial(parts.adamw, lr=LEARNING_RATE),
    token_training_loss=parts.own_loss,
    batch_size=128,
    eval_batch_size=1000,
    forward_takes_labels=True,
)
