"""A fixed-depth Transformer: the control.

It spends the same computation on every prompt, so it has no way to square more often when T
grows. It memorises the training rows and little else.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmark import ModelSpec, OptimizerBundle, OptimizerSpec, Submission

WIDTH = 64
HEADS = 4
LAYERS = 2
LEARNING_RATE = 3e-3
WARMUP = 0.05


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.qkv = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.merge = nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, hidden: Tensor, mask: Tensor) -> Tensor:
        q, k, v = self.qkv(hidden).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(q, k, v, attn_mask=mask[:, None, None])
        hidden = hidden + self.merge(attended.transpose(1, 2).flatten(2))
        return torch.add(hidden, self.mlp(hidden))


class Transformer(nn.Module):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.config = spec
        self.token = nn.Embedding(spec.vocab_size, WIDTH)
        self.position = nn.Embedding(spec.max_seq_len, WIDTH)
        self.blocks = nn.ModuleList(Block() for _ in range(LAYERS))
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, spec.vocab_size))

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, None]:
        # Positions count back from the end of the prompt, where the answer is read.
        from_end = attention_mask.sum(1, keepdim=True) - attention_mask.cumsum(1)
        hidden = self.token(input_ids) + self.position(from_end)
        for block in self.blocks:
            hidden = block(hidden, attention_mask)
        return self.head(hidden), None


def build_optimizer(model: nn.Module, spec: OptimizerSpec) -> OptimizerBundle:
    def schedule(_: int) -> float:
        done = spec.progress()  # 0 to 1, whether the budget is in seconds or in steps
        return min(1, 0.01 + done / WARMUP) * (1 + math.cos(math.pi * done)) / 2

    optimizer = torch.optim.AdamW(model.parameters(), LEARNING_RATE, weight_decay=0.1, fused=True)
    return OptimizerBundle(optimizer, torch.optim.lr_scheduler.LambdaLR(optimizer, schedule))


SUBMISSION = Submission(Transformer, build_optimizer, batch_size=256)
