"""REST's four losses on a thought, `[B, K, width]`, that one iteration hands to the next.

Each gives `[B]`, and none needs another. Logits are `[B, K, vocab]` and tokens `[B, K]`.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from kit.nn.blocks import masked_mean
from kit.nn.losses import row_losses


def causality(given_thought: Tensor, given_text: Tensor) -> Tensor:
    """KL(p given the embedded output ‖ p given the thought), of the consumer's two predictions."""
    log_text = given_text.float().log_softmax(-1)
    log_thought = given_thought.float().log_softmax(-1)
    return (log_text.exp() * (log_text - log_thought)).sum(-1).mean(-1)


class Minimality(nn.Module):
    """keep·CE(output | thought) − drop·CE(input | output, thought).

    The second term needs a reader of the input. It is trained against the thought, by reversing its
    weights' gradient, and the thought gains nothing from making it worse than chance.
    """

    def __init__(self, width: int, vocab: int, *, keep: float = 1, drop: float = 1) -> None:
        super().__init__()
        self.keep, self.drop, self.vocab = keep, drop, vocab
        self.reader = nn.Linear(width + vocab, vocab)

    def forward(self, thought: Tensor, logits: Tensor, output: Tensor, given: Tensor) -> Tensor:
        """`logits` are decoded from the thought; `output` and `given` are the producer's tokens."""
        seen = torch.cat([thought, F.one_hot(output, self.vocab)], -1)
        weight, bias = self.reader.weight, self.reader.bias
        hidden = row_losses(F.linear(seen, weight.detach(), bias.detach()), given)
        reading = row_losses(self.reader(seen.detach()), given)
        dropped = hidden.clamp_max(math.log(self.vocab)) - (reading - reading.detach())
        return self.keep * row_losses(logits, output) - self.drop * dropped


def separability(thought: Tensor, previous: int = 16, temperature: float = 0.1) -> Tensor:
    """Log-sum-exp of the cosines to the pooled thoughts of the rows before, around the batch."""
    pooled = _pooled(thought)
    others = torch.stack([pooled.detach().roll(shift + 1, 0) for shift in range(previous)])
    return ((others * pooled).sum(-1) / temperature).logsumexp(0)


class Stability(nn.Module):
    """The squared error of a probe that reads the producer's mean entropy from the thought."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.score, self.affine = nn.Linear(width, 1, bias=False), nn.Linear(width, 1)

    def forward(self, thought: Tensor, logits: Tensor) -> Tensor:
        log_p = logits.detach().float().log_softmax(-1)
        entropy = -(log_p.exp() * log_p).sum(-1).mean(-1)
        pooled = (self.score(thought).softmax(1) * thought).sum(1)
        return torch.square(self.affine(pooled)[:, 0] - entropy)


def collapse(thought: Tensor, given: Tensor) -> Tensor:
    """Returns each row's mean cosine to the thoughts of rows with another input.

    It is a measure, not a loss.
    """
    pooled = _pooled(thought)
    return masked_mean(pooled @ pooled.T, (given[:, None] != given).any(-1))


def _pooled(thought: Tensor) -> Tensor:
    return F.normalize(thought.float().mean(1), dim=-1)
