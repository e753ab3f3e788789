"""TRM's recursion, and the learned noise that makes it GRAM.

The core is an MLP over the whole prompt, which trains far quicker on short prompts than attention.
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.distributions import Normal, kl_divergence
from torch.nn import functional as F

from benchmark import MAX_BATCH_USES, ContractError, ModelSpec, OptimizerBundle
from kit.nn.blocks import mlp
from kit.nn.halting import after, first_true
from kit.nn.losses import row_losses, rows_right
from kit.nn.prompts import ZERO, from_end


class State(NamedTuple):
    high: Tensor  # [B, width]: the answer so far
    low: Tensor  # [B, width]: the latent reasoning state


class Pondered(NamedTuple):
    logits: Tensor  # [B, L, vocab], where each row halted
    high: Tensor  # [B, width], the same
    iterations: Tensor  # [B], in supervision steps
    history: Tensor  # [steps, B, L, vocab]


Guide = Callable[[Tensor], Tensor]  # from the proposed high state to the one that is kept


class Slots(nn.Linear):
    """Embeds a whole sequence as one vector, with a weight for each token at each position.

    The digit 0 adds nothing, or on a sparse board it would drown the rest.
    """

    def __init__(self, spec: ModelSpec, width: int) -> None:
        super().__init__(spec.max_seq_len * spec.vocab_size, width)
        self.spec = spec
        nn.init.normal_(self.weight, std=0.5)

    def embed(self, tokens: Tensor, mask: Tensor) -> Tensor:
        """Embeds the tokens, skipping negative ones, which labels have outside the answer."""
        index = from_end(mask) * self.spec.vocab_size + tokens.clamp_min(0)
        present = (mask & (tokens >= 0) & (tokens != ZERO)).float()
        return self.forward(
            present.new_zeros(len(index), self.in_features).scatter_add(1, index, present)
        )


class Recursion(nn.Module):
    """TRM's recursive core, with a high and a low state.

    A transition updates the low state `refinements` times and then the high state once. A
    supervision step is `transitions` of those. `learn` takes one such step, and keeps its detached
    state for the next call: see `deep_supervision`.
    """

    start: Tensor
    age: Tensor

    def __init__(self, spec: ModelSpec, width: int, refinements: int, transitions: int) -> None:
        super().__init__()
        self.config = spec
        self.refinements, self.transitions = refinements, transitions
        self.supervisions = 1
        self.prompt, self.core = Slots(spec, width), nn.ModuleList(mlp(width, 2) for _ in range(2))
        self.head, self.halt = nn.Linear(width, self.prompt.in_features), nn.Linear(width, 1)
        nn.init.zeros_(self.head.weight)  # or the core first learns to ignore the prompt
        nn.init.constant_(self.halt.bias, -5)
        self.register_buffer("start", torch.randn(2, 1, width))
        self.register_buffer("age", torch.zeros((), dtype=torch.long))
        self.carried = torch.empty(0)

    def learn(
        self, prompt: Tensor, mask: Tensor, labels: Tensor, guide: Guide | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Takes one supervision step.

        Returns its logits, high state, and loss including halting.
        """
        start = self.start.expand(-1, len(prompt), -1)
        if self.carried.shape != start.shape:
            self.carried = start.clone()
        state = State(*torch.where(self.age % self.supervisions == 0, start, self.carried))
        state = self.supervision_step(state, prompt, guide)
        self.carried.copy_(torch.stack(state).detach())
        self.age.add_(1)
        logits = self.decode(state.high, mask)
        right = rows_right(logits, labels).float()
        halting = F.binary_cross_entropy_with_logits(self.halt(state.high.detach())[:, 0], right)
        return logits, state.high, row_losses(logits, labels).mean() + halting

    def think(
        self, prompt: Tensor, mask: Tensor, steps: int, halting: bool, guide: Guide | None = None
    ) -> Pondered:
        """Takes `steps` supervision steps.

        With `halting`, a row stops once the halting head gives it better than even odds.
        """
        state, highs = State(*self.start.expand(-1, len(prompt), -1)), []
        for _ in range(steps):
            state = self.supervision_step(state, prompt, guide)
            highs.append(state.high)
        high = torch.stack(highs)
        history, used = self.decode(high, mask), first_true((self.halt(high)[..., 0] > 0) & halting)
        return Pondered(after(history, used), after(high, used), used, history)

    def supervision_step(self, state: State, prompt: Tensor, guide: Guide | None) -> State:
        """Runs the transitions of one supervision step. Gradients pass through the last only."""
        with torch.no_grad():
            for _ in range(self.transitions - 1):
                state = self.transition(state, prompt, guide)
        torch.clear_autocast_cache()  # it may hold copies of the weights that take no gradient
        return self.transition(state, prompt, guide)

    def transition(self, state: State, prompt: Tensor, guide: Guide | None) -> State:
        high, low = state
        for _ in range(self.refinements):
            low = self.refine(low + high + prompt)
        high = self.refine(high + low)
        return State(guide(high) if guide else high, low)

    def refine(self, hidden: Tensor) -> Tensor:
        for layer in self.core:
            hidden = F.rms_norm(hidden + layer(hidden), hidden.shape[-1:])
        return hidden

    def decode(self, high: Tensor, mask: Tensor) -> Tensor:
        logits: Tensor = self.head(high).unflatten(-1, (self.config.max_seq_len, -1))
        index = from_end(mask).expand(*high.shape[:-1], -1)
        return logits.take_along_dim(index[..., None], -2)


def deep_supervision(bundle: OptimizerBundle, model: nn.Module, steps: int) -> OptimizerBundle:
    """Keeps each batch for that many training steps, with the state of the model's recursion."""
    if not 1 <= steps <= MAX_BATCH_USES:
        raise ContractError(f"a batch can be kept for 1 to {MAX_BATCH_USES} steps, not {steps}")
    if bundle.backward_passes_per_step > 1:
        raise ContractError(
            "deep supervision takes one pass a step, since each pass moves the state"
        )
    for module in model.modules():
        if isinstance(module, Recursion):
            module.supervisions = steps
    return dataclasses.replace(bundle, should_reuse_batch=lambda at: at.current_batch_uses < steps)


class Guidance(nn.Module):
    """h = u + ε, with ε drawn from a prior, or in training from a posterior that sees the target.

    `kl` is that of the latest draw from the posterior. `balance` is the share of its gradient that
    moves the prior.
    """

    def __init__(self, width: int, balance: float) -> None:
        super().__init__()
        self.balance = balance
        self.prior, self.posterior = (
            nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, 2 * width))
            for _ in range(2)
        )

    def forward(self, proposal: Tensor, target: Tensor | None = None) -> Tensor:
        mean, spread = prior = _gaussian(self.prior(proposal))
        if target is not None:
            mean, spread = posterior = _gaussian(self.posterior(proposal + target))
            self.kl = balanced_kl(posterior, prior, self.balance)
        return proposal + mean + spread * torch.randn_like(spread)


Gaussian = tuple[Tensor, Tensor]  # a mean and a standard deviation


def _gaussian(outputs: Tensor) -> Gaussian:
    mean, raw = outputs.float().chunk(2, -1)
    return mean, F.softplus(raw) + 1e-3


def balanced_kl(posterior: Gaussian, prior: Gaussian, balance: float) -> Tensor:
    """Returns KL(posterior ‖ prior) for each row, summed over the last axis."""

    def normal(parts: Gaussian, share: float) -> Normal:
        mean, spread = (share * part + (1 - share) * part.detach() for part in parts)
        return Normal(mean, spread, validate_args=False)

    return kl_divergence(normal(posterior, 1 - balance), normal(prior, balance)).sum(-1)
