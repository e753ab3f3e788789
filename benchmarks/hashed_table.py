"""The lookup table that Hard must not reward: `kit grade benchmarks/hashed_table.py`.

It does no arithmetic on x. A hashed embedding maps N and x to the digits of the next x, and is
chained T times. A deeper row teaches its last step once the table is sure of the others. Where it
loses the trail, it gives a trained answer of that N.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmark import ModelSpec, OptimizerBundle, OptimizerSpec, Submission, TokenLossBatch
from kit import nn as parts

SLOTS = 1_000_003
DIGITS = 5  # on longer moduli no scored row stays among the trained x
SURE = 0.05  # a logit that only training reaches
LEARNING_RATE = 20.0


class HashedTable(nn.Module):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.config, self.places = spec, parts.places_of(spec)
        self.digits = min(DIGITS, self.places)
        self.table = nn.Embedding(SLOTS, 10 * self.digits, sparse=True)
        nn.init.normal_(self.table.weight, std=1e-3)

    def look(self, n: Tensor, x: Tensor) -> Tensor:
        logits: Tensor = self.table((n * 100_019 + x) % SLOTS)
        return logits.view(-1, self.digits, 10)

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, Tensor]:
        n, x, length, depth = parts.read_fields(input_ids, attention_mask, self.places)
        rows = (length <= self.digits).nonzero()[:, 0]
        real = torch.arange(self.digits, device=n.device) < length[rows, None]
        n, x = 8 * parts.to_number(n[rows]) + length[rows], parts.to_number(x[rows])
        depth, sure = depth[rows], torch.ones_like(rows, dtype=torch.bool)
        with torch.no_grad():
            for done in range(1, int(depth.max()) if len(rows) else 0):
                top, going = self.look(n, x).max(-1), done < depth
                sure &= ~going | (top.values[:, 0] > SURE)
                x = torch.where(going, parts.to_number(top.indices * real), x)
        # Rows that the table cannot follow all share one slot for their N, and so teach a guess.
        logits = self.look(n, torch.where(sure, x, -1))
        logits = F.pad(logits, (0, 0, 0, self.places - self.digits))
        answers = parts.write_answer(logits, attention_mask[rows], self.config)
        return parts.put_back(answers, rows, len(length)), rows


def loss(batch: TokenLossBatch) -> Tensor:
    logits = batch.logits[batch.auxiliary][..., parts.ZERO : parts.ZERO + 10].flatten(0, 1)
    digits = (batch.labels[batch.auxiliary].flatten() - parts.ZERO).clamp_min(-1)
    return F.cross_entropy(logits, digits, ignore_index=-1, reduction="sum")


def build_optimizer(model: HashedTable, spec: OptimizerSpec) -> OptimizerBundle:
    return OptimizerBundle(torch.optim.SGD(model.parameters(), LEARNING_RATE))


SUBMISSION = Submission(
    HashedTable, build_optimizer, token_training_loss=loss, batch_size=32768, eval_batch_size=4096
)
