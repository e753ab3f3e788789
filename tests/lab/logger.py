"""A tiny entry that logs from every place, and whose evaluation disturbs all that it can."""

import torch
from torch import nn
from torch.nn import functional as F

from benchmark import OptimizerBundle, Submission

LEARNING_RATE = 0.05


class Logger(nn.Module):
    def __init__(self, spec):
        super().__init__()
        self.config, self.calls = spec, 0
        self.embed = nn.Embedding(spec.vocab_size, 8)
        self.head = nn.Linear(8, spec.vocab_size)
        self.again = self.head  # a tied layer

    def forward(self, input_ids, attention_mask):
        self.calls += 1
        hidden = F.dropout(self.embed(input_ids), 0.1) * (1 + 1 / self.calls)
        self.config.log(calls=self.calls, width=torch.full((3, 2), 8))
        return self.head(hidden), self.config


def loss(logits, labels, spec):
    spec.log(right=logits.argmax(-1) == labels, entropy=(value := F.cross_entropy(logits, labels)))
    return value


def build_optimizer(model, spec):
    optimizer = torch.optim.Adam(model.parameters(), LEARNING_RATE)
    optimizer.register_step_post_hook(lambda *_: spec.log(bias=model.head.bias[0]))
    return OptimizerBundle(optimizer)


SUBMISSION = Submission(Logger, build_optimizer, loss, batch_size=64)
