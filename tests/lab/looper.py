"""A tiny entry that exposes its iterations, with a constant of every kind that rescoring meets."""

import torch
from torch import nn

from benchmark import OptimizerBundle, Submission, Trace

WIDTH = 8
LEARNING_RATE = 0.1
LOOPS = 3  # copied into an attribute
NOISE = 0.0  # copied into a buffer
SEEN = 0  # where a count starts that training advances
FORCED = None  # read in evaluation: a token to answer everywhere


def squash(hidden):
    return hidden.tanh()


class Looper(nn.Module):
    def __init__(self, spec):
        super().__init__()
        self.config, self.loops, self.seen = spec, LOOPS, SEEN
        self.squash, self.dice = squash, torch.Generator().manual_seed(0)
        self.embed = nn.Embedding(spec.vocab_size, WIDTH)
        self.head = nn.Linear(WIDTH, spec.vocab_size)
        self.register_buffer("noise", torch.tensor(NOISE))
        self.register_buffer("places", torch.arange(spec.max_seq_len) / 100)

    def forward(self, input_ids, attention_mask):
        hidden = self.embed(input_ids) + self.places[: input_ids.shape[1], None]
        logits = self.head(self.squash(hidden))
        if self.training:
            self.seen += 1
            return logits, None
        if self.noise:
            logits = logits + self.noise * torch.randn(logits.shape, generator=self.dice)
        if FORCED is not None:
            logits[..., FORCED] = 1e4
        lengths = attention_mask.sum(1)
        history = [torch.zeros_like(logits)] * (self.loops - 1) + [logits]
        return logits, Trace(history, lengths, {"seen": torch.full(lengths.shape, self.seen)})


def build_optimizer(model, spec):
    return OptimizerBundle(torch.optim.SGD(model.parameters(), LEARNING_RATE))


SUBMISSION = Submission(Looper, build_optimizer, batch_size=64)
