"""Deep Thinking (Bansal et al. 2022): learn on easy rows, think for longer on hard ones.

A convolutional block is repeated. Recall shows it the input at every loop, so that it cannot forget
the question. The progressive loss starts it from the state after a random number of loops, so that
it cannot count them. Together they let it run far longer than it was trained to.
"""

import random
from functools import partial

from torch import Tensor, nn
from torch.nn import functional as F

from benchmark import ModelSpec, Submission, Trace
from kit import nn as parts

WIDTH = 32
LOOPS = 20
TEST_LOOPS = 100
RECALL = True
PROGRESSIVE = 0.9  # that loss's share; the rest is on the answer after every loop has run
LEARNING_RATE = 4e-3


def neighbours(values: Tensor) -> Tensor:
    """Each position beside the two next to it, so that a linear layer is a convolution."""
    return F.pad(values, (0, 0, 1, 1)).unfold(1, 3, 1).flatten(2)


class DeepThinking(nn.Module):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.config = spec
        self.project, self.recall = (nn.Linear(3 * spec.vocab_size, WIDTH) for _ in range(2))
        self.convolution, self.mlp = nn.Linear(3 * WIDTH, WIDTH), parts.mlp(WIDTH, 2)
        self.head = nn.Linear(WIDTH, spec.vocab_size)

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor, labels: Tensor | None = None
    ) -> tuple[Tensor, Tensor | Trace]:
        real = attention_mask[..., None]
        prompt = neighbours(F.one_hot(input_ids, self.config.vocab_size).float() * real)
        states, recalled = [self.project(prompt) * real], self.recall(prompt) * RECALL
        for _ in range(TEST_LOOPS if labels is None else LOOPS):
            states.append(self.think(states[-1], recalled, real))
        logits = self.head(states[-1])
        if labels is None:
            return logits, Trace([self.head(state) for state in states[1:]])

        loss = (1 - PROGRESSIVE) * parts.row_losses(logits, labels)
        if PROGRESSIVE:
            state = states[skipped := random.randrange(LOOPS)].detach()
            for _ in range(random.randint(1, LOOPS - skipped)):
                state = self.think(state, recalled, real)
            loss = loss + PROGRESSIVE * parts.row_losses(self.head(state), labels)
        return logits, loss.mean()

    def think(self, state: Tensor, recalled: Tensor, real: Tensor) -> Tensor:
        state = self.convolution(neighbours(state)) + recalled  # one convolution over both
        return F.rms_norm(state + self.mlp(state), [WIDTH]) * real


SUBMISSION = Submission(
    DeepThinking,
    partial(parts.muon, lr=LEARNING_RATE),
    token_training_loss=parts.own_loss,
    batch_size=64,
    eval_batch_size=1000,
    forward_takes_labels=True,
)
