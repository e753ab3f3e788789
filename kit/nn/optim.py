"""Optimizers on a schedule that follows the budget, and averaged weights."""

import copy
import dataclasses
import math
from collections.abc import Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from benchmark import ContractError, Optimizer, OptimizerBundle, OptimizerSpec


class Schedule:
    """Warms up, holds, then falls along a cosine to zero at the end of the budget.

    `warmup` and `hold` are the shares of the budget at which the first two end.
    """

    def __init__(
        self, optimizer: Optimizer, spec: OptimizerSpec, *, warmup: float = 0.02, hold: float = 0
    ) -> None:
        self.spec, self.warmup, self.hold = spec, warmup, hold
        self.peaks = [(group, group["lr"]) for group in optimizer.param_groups]
        self.step()

    def step(self) -> None:
        done = self.spec.progress()
        rising = min(1, 0.01 + done / self.warmup) if self.warmup else 1
        falling = (done - self.hold) / (1 - self.hold) if done > self.hold else 0
        for group, peak in self.peaks:
            group["lr"] = peak * rising * (1 + math.cos(math.pi * falling)) / 2


def adamw(
    model: nn.Module, spec: OptimizerSpec, lr: float, *, weight_decay: float = 0.1, **shape: float
) -> OptimizerBundle:
    """Returns AdamW on a `Schedule`. `shape` holds the schedule's `warmup` and `hold`."""
    optimizer = _adamw(_trained(model), lr, weight_decay)
    return OptimizerBundle(optimizer, Schedule(optimizer, spec, **shape))


def muon(
    model: nn.Module, spec: OptimizerSpec, lr: float, *, weight_decay: float = 0.1, **shape: float
) -> OptimizerBundle:
    """Returns Muon for linear layers' matrices except `model.head`, and AdamW for the rest.

    Muon's updates are scaled to the size of AdamW's, so that one rate serves both.
    """
    head = getattr(model, "head", None)
    inner = {m.weight for m in model.modules() if isinstance(m, nn.Linear) and m is not head}
    matrices, others = ([p for p in _trained(model) if (p in inner) == side] for side in (1, 0))
    orthogonal = partial(torch.optim.Muon, adjust_lr_fn="match_rms_adamw")
    groups = (orthogonal, matrices), (_adamw, others)
    optimizer = Together(*(make(group, lr, weight_decay) for make, group in groups if group))
    return OptimizerBundle(optimizer, Schedule(optimizer, spec, **shape))


def sam(bundle: OptimizerBundle, radius: float) -> OptimizerBundle:
    """Adds sharpness-aware minimisation: each step uses the gradient at w + radius·g/‖g‖."""
    if bundle.should_reuse_batch:
        raise ContractError("SAM's two passes would both move a state kept with the batch")
    optimizer = _Sam(bundle.optimizer, radius)
    return dataclasses.replace(
        bundle,
        optimizer=optimizer,
        backward_passes_per_step=2,
        between_backward_passes=optimizer.climb,
    )


def _trained(model: nn.Module) -> list[nn.Parameter]:
    return [parameter for parameter in model.parameters() if parameter.requires_grad]


def _adamw(parameters: Iterable[Tensor], lr: float, weight_decay: float) -> Optimizer:
    return torch.optim.AdamW(parameters, lr, (0.9, 0.98), weight_decay=weight_decay, fused=True)


class Together:
    """Combines several optimizers into one."""

    def __init__(self, *parts: Optimizer) -> None:
        self.parts = parts
        self.param_groups = [group for part in parts for group in part.param_groups]

    def zero_grad(self, set_to_none: bool = True) -> None:
        for part in self.parts:
            part.zero_grad(set_to_none)

    def step(self) -> None:
        for part in self.parts:
            part.step()

    def state_dict(self) -> dict[str, Any]:
        return {"parts": [part.state_dict() for part in self.parts]}


class _Sam(Together):
    def __init__(self, inner: Optimizer, radius: float) -> None:
        super().__init__(inner)
        self.radius = radius

    def climb(self, _: object) -> None:
        self.moved = [p for g in self.param_groups for p in g["params"] if p.grad is not None]
        gradients = [parameter.grad for parameter in self.moved]
        norm = nn.utils.get_total_norm(gradients)
        self.offsets = torch._foreach_mul(gradients, self.radius / (norm + 1e-12))
        torch._foreach_add_(self.moved, self.offsets)

    def step(self) -> None:
        with torch.no_grad():
            torch._foreach_sub_(self.moved, self.offsets)
        super().step()


class Averaged(nn.Module):
    """Trains a model, and evaluates with a moving average of its parameters.

    The decay rises to `decay` as (1 + n) / (10 + n), so that a short run forgets its start.
    """

    passes: Tensor

    def __init__(self, model: nn.Module, decay: float) -> None:
        super().__init__()
        self.config, self.decay = model.config, decay
        self.model, self.average = model, copy.deepcopy(model).requires_grad_(False)
        self.register_buffer("passes", torch.zeros(()))

    def forward(self, *inputs: Tensor, **named: Tensor) -> Any:
        if not self.training:
            return self.average(*inputs, **named)
        with torch.no_grad():
            decay = ((1 + self.passes) / (10 + self.passes)).clamp_max(self.decay)
            averages: list[Tensor] = list(self.average.parameters())
            torch._foreach_mul_(averages, decay)
            torch._foreach_add_(averages, torch._foreach_mul([*self.model.parameters()], 1 - decay))
            self.passes.add_(1)
        return self.model(*inputs, **named)
