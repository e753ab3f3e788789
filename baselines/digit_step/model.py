"""One learned step, applied T times.

A small MLP maps the digits of N and of x to the digits of the next x. Only digit probabilities
pass from one step to the next, so every step faces the same problem, and what is learned at
T = 1 to 3 carries over to any depth. Training starts on the shallowest rows and admits deeper
ones as the budget is spent.

It memorises the step and composes it. It does not learn to square an x that it never met: that
is the open problem.
"""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmark import ModelSpec, OptimizerBundle, OptimizerSpec, Submission, TokenLossBatch

WIDTH = 256
LEARNING_RATE = 5e-3
WEIGHT_DECAY = 0.1
WARMUP = 0.02  # shares of the budget
CURRICULUM = 0.4
MAX_LOOPS = 256

N_MARK, X_MARK, T_MARK, ZERO = 2, 3, 4, 7  # tokens; digit d is ZERO + d


def field(ids: Tensor, start: Tensor, end: Tensor, places: int) -> Tensor:
    """The digits between two positions, last one first, filled up with zeros."""
    index = end - 1 - torch.arange(places, device=ids.device)
    return ((ids.gather(1, index.clamp_min(0)) - ZERO) * (index > start)).clamp(0, 9)


class DigitStep(nn.Module):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.config = spec
        self.places = (spec.max_seq_len - 4) // 2  # the most digits that N can have
        self.modulus = nn.Linear(10 * self.places, WIDTH, bias=False)
        self.state = nn.Linear(10 * self.places, WIDTH)
        self.step = nn.Sequential(
            nn.GELU(), nn.Linear(WIDTH, WIDTH), nn.GELU(), nn.Linear(WIDTH, 10 * self.places)
        )

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, Tensor]:
        n_at, x_at, t_at = (
            (input_ids == mark).int().argmax(1, keepdim=True) for mark in (N_MARK, X_MARK, T_MARK)
        )
        end = attention_mask.sum(1, keepdim=True)
        n = F.one_hot(field(input_ids, n_at, x_at, self.places), 10).float()
        x = F.one_hot(field(input_ids, x_at, t_at, self.places), 10).float()
        tens = 10 ** torch.arange(3, device=input_ids.device)
        depth = (field(input_ids, t_at, end, 3) * tens).sum(1).clamp(1, MAX_LOOPS)
        admitted = torch.ones_like(depth, dtype=torch.bool)
        if self.training:
            share = self.config.progress() / CURRICULUM
            admitted = depth <= depth.min() + share * (depth.max() - depth.min())

        logits = self.iterate(n, x, depth * admitted)
        # The answer is read from the prompt's last positions; only digit tokens can win.
        place = (end - attention_mask.cumsum(1)).clamp_max(self.places - 1)
        logits = logits.gather(1, place[..., None].expand(-1, -1, 10))
        return F.pad(logits, (ZERO, self.config.vocab_size - ZERO - 10), value=-30.0), admitted

    def iterate(self, n: Tensor, x: Tensor, loops: Tensor) -> Tensor:
        """Deepest rows first, so that each loop runs on a prefix: the rows that still need it."""
        order = loops.argsort(descending=True, stable=True)
        running = (len(loops) - loops.bincount().cumsum(0)).tolist()
        context, x = self.modulus(n[order[: running[0]]].flatten(1)), x[order]
        finished = [torch.zeros_like(x[running[0] :])]
        for now, later in pairwise(running):
            logits = self.step(context[:now] + self.state(x[:now].flatten(1)))
            logits = logits.float().unflatten(1, (self.places, 10))
            finished.append(logits[later:])
            x = logits.softmax(-1) if self.training else F.one_hot(logits.argmax(-1), 10).float()
        return torch.cat(finished[::-1])[order.argsort()]


def loss(batch: TokenLossBatch) -> Tensor:
    labels = batch.labels.masked_fill(~batch.auxiliary[:, None], -100)
    return F.cross_entropy(batch.logits.flatten(0, 1), labels.flatten())


def build_optimizer(model: nn.Module, spec: OptimizerSpec) -> OptimizerBundle:
    def schedule(_: int) -> float:
        done = spec.progress()  # 0 to 1, whether the budget is in seconds or in steps
        return min(1, 0.01 + done / WARMUP) * (1 + math.cos(math.pi * done)) / 2

    optimizer = torch.optim.AdamW(
        model.parameters(), LEARNING_RATE, betas=(0.9, 0.98), weight_decay=WEIGHT_DECAY, fused=True
    )
    return OptimizerBundle(optimizer, torch.optim.lr_scheduler.LambdaLR(optimizer, schedule))


SUBMISSION = Submission(
    DigitStep, build_optimizer, token_training_loss=loss, batch_size=256, eval_batch_size=2048
)
