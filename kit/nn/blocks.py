"""Transformer parts. A mask is `[B, L]`, and false on padding."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmark import ModelSpec
from kit.nn.prompts import from_end


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, *, causal: bool = False) -> None:
        super().__init__()
        self.heads, self.causal = heads, causal
        self.split, self.merge = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, hidden: Tensor, mask: Tensor) -> Tensor:
        q, k, v = _by_head(self.split(hidden), 3, self.heads)
        visible = None if self.causal else mask[:, None, None]  # padding only ever comes later
        attended = F.scaled_dot_product_attention(q, k, v, visible, is_causal=self.causal)
        return torch.as_tensor(self.merge(attended.transpose(1, 2).flatten(2)))


class ThirdOrderAttention(nn.Module):
    """Each position attends to pairs of positions. Time and memory grow as L³."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.split, self.merge = nn.Linear(width, 5 * width), nn.Linear(width, width)

    def forward(self, hidden: Tensor, mask: Tensor) -> Tensor:
        # Σ_d q·k·k′ is q's product with the pair's key k ∘ k′: plain attention over L² pairs.
        q, *factors = _by_head(self.split(hidden), 5, self.heads)
        k, v = (
            (a[:, :, :, None] * b[:, :, None]).flatten(2, 3) for a, b in (factors[:2], factors[2:])
        )
        visible = (mask[:, :, None] & mask[:, None]).flatten(1)[:, None, None]
        attended = F.scaled_dot_product_attention(q, k, v, visible)
        return torch.as_tensor(self.merge(attended.transpose(1, 2).flatten(2)))


def _by_head(joined: Tensor, parts: int, heads: int) -> tuple[Tensor, ...]:
    return torch.unflatten(joined, -1, (parts, heads, -1)).permute(2, 0, 3, 1, 4).unbind()


AttentionKind = Callable[[int, int], nn.Module]  # of the width and the number of heads


def mlp(width: int, expansion: int = 4) -> nn.Sequential:
    inner = expansion * width
    return nn.Sequential(nn.Linear(width, inner), nn.GELU(), nn.Linear(inner, width))


class Block(nn.Module):
    def __init__(self, width: int, attention: nn.Module) -> None:
        super().__init__()
        self.norm, self.attention = nn.LayerNorm(width), attention
        self.mlp = nn.Sequential(nn.LayerNorm(width), *mlp(width))

    def forward(self, hidden: Tensor, mask: Tensor) -> Tensor:
        hidden = hidden + self.attention(self.norm(hidden), mask)
        return torch.add(hidden, self.mlp(hidden))


class Transformer(nn.Module):
    """A complete model of fixed depth. A subclass can loop it with `step` or `iterate`."""

    def __init__(
        self,
        spec: ModelSpec,
        *,
        width: int,
        heads: int,
        layers: int,
        attention: AttentionKind = Attention,
        positions: bool = True,
    ) -> None:
        super().__init__()
        self.config = spec
        self.token = nn.Embedding(spec.vocab_size, width)
        self.position = nn.Embedding(spec.max_seq_len, width) if positions else None
        self.blocks = nn.ModuleList(Block(width, attention(width, heads)) for _ in range(layers))
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, spec.vocab_size)

    def embed(self, ids: Tensor, mask: Tensor) -> Tensor:
        tokens: Tensor = self.token(ids)
        return tokens if self.position is None else tokens + self.position(from_end(mask))

    def step(self, hidden: Tensor, mask: Tensor) -> Tensor:
        """Applies every layer once."""
        for block in self.blocks:
            hidden = block(hidden, mask)
        return torch.as_tensor(self.norm(hidden))

    def iterate(self, ids: Tensor, mask: Tensor, loops: int) -> Tensor:
        """Returns the state after each loop, [loops, B, L, width]. Each loop re-adds the input."""
        embedded = self.embed(ids, mask)
        states = [self.step(embedded, mask)]
        while len(states) < loops:
            states.append(self.step(states[-1] + embedded, mask))
        return torch.stack(states)

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, object]:
        return self.head(self.step(self.embed(input_ids, attention_mask), attention_mask)), None


class UniversalTransformer(Transformer):
    """A looped transformer that gets its input once.

    Each loop adds the positions and an encoding of the loop's number instead.
    """

    def iterate(self, ids: Tensor, mask: Tensor, loops: int) -> Tensor:
        assert self.position is not None
        states, position = [self.token(ids)], self.position(from_end(mask))
        width = position.shape[-1]
        pace = 1e-4 ** (torch.arange(0, width, 2, device=ids.device) / width)
        angles = torch.outer(torch.arange(1, loops + 1, device=ids.device), pace)
        for time in torch.stack([angles.sin(), angles.cos()], -1).flatten(1):
            states.append(self.step(states[-1] + position + time, mask))
        return torch.stack(states[1:])


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """Averages over the unmasked positions, from [..., B, L] to [..., B]."""
    return (values * mask).sum(-1) / mask.sum(-1).clamp_min(1)
