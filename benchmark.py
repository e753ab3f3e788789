"""The contract: everything a `model.py` imports from the kit. See docs/contract.md.

Names and field order are those of the official kit, so that its entries run unchanged. Mistakes
are raised on construction, where the traceback points into the submission.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, Protocol

from torch import Tensor, nn

MAX_BACKWARD_PASSES = 8
MAX_BATCH_USES = 8
IGNORED = -100  # the label of a position that holds no answer


class ContractError(ValueError):
    """The submission gave the kit something that the contract does not allow."""


class ModelTooLargeError(ValueError):
    def __init__(self, count: int, cap: int) -> None:
        super().__init__(f"the model holds {count:,} elements; the cap is {cap:,}")


class Budgeted:
    """The methods that both specs share: reading the budget's progress, and logging metrics."""

    # Set by the runner. They are not dataclass fields, since submissions pass `**asdict(spec)` to
    # their own classes.
    gauge: ClassVar[Callable[[], float]] = lambda: 0.0
    sink: ClassVar[Callable[[Mapping[str, Any]], None] | None] = None

    def progress(self) -> float:
        """Returns the share of the training budget that is spent, from 0 to 1.

        It is measured by the clock or by steps, and is 1 in evaluation.
        """
        return Budgeted.gauge()

    def log(self, /, **values: float | Tensor) -> None:
        """Records numbers or tensors for the run's curves. It does nothing outside training."""
        if Budgeted.sink is not None:
            Budgeted.sink(values)


@dataclass(frozen=True)
class ModelSpec(Budgeted):
    vocab_size: int
    max_seq_len: int
    maximum_model_state_elements: int


@dataclass(frozen=True)
class OptimizerSpec(Budgeted):
    training_time_seconds: float
    device_type: str


@dataclass(frozen=True)
class TokenLossBatch:
    logits: Tensor  # [B, K, vocab]
    labels: Tensor  # [B, K], padded with -100
    valid_mask: Tensor  # [B, K]
    target_positions: Tensor  # [B, K], padded with -1
    auxiliary: Any


@dataclass(frozen=True)
class Trace:
    """What a model may return as `auxiliary` in evaluation, for reports. It is never scored."""

    logits: Sequence[Tensor] = ()  # [B, L, vocab] after each iteration
    iterations: Tensor | None = None  # [B]: how many each row used
    measures: Mapping[str, Tensor] = field(default_factory=dict)  # [B] each, to be averaged


@dataclass(frozen=True)
class BackwardPassContext:
    completed_steps: int  # not counting the current step
    pass_index: int  # from 1
    total_passes: int


@dataclass(frozen=True)
class BatchReuseContext:
    completed_steps: int  # counting the step that has just ended
    current_batch_uses: int  # from 1
    loss: float


class Optimizer(Protocol):
    @property
    def param_groups(self) -> list[dict[str, Any]]: ...
    def zero_grad(self, set_to_none: bool = True) -> None: ...
    def step(self) -> object: ...
    def state_dict(self) -> dict[str, Any]: ...


class Scheduler(Protocol):
    def step(self) -> object: ...


@dataclass(frozen=True)
class OptimizerBundle:
    optimizer: Optimizer
    scheduler: Scheduler | None = None
    backward_passes_per_step: int = 1
    between_backward_passes: Callable[[BackwardPassContext], object] | None = None
    should_reuse_batch: Callable[[BatchReuseContext], bool] | None = None

    def __post_init__(self) -> None:
        _require_counts(self, "backward_passes_per_step")
        if self.backward_passes_per_step not in range(1, MAX_BACKWARD_PASSES + 1):
            raise ContractError(f"backward_passes_per_step must be 1 to {MAX_BACKWARD_PASSES}")


@dataclass(frozen=True)
class Submission:
    build_model: Callable[[ModelSpec], nn.Module]
    build_optimizer: Callable[[Any, OptimizerSpec], OptimizerBundle]
    training_loss: Callable[[Tensor, Tensor, Any], Tensor] | None = None
    batch_size: int | None = None
    max_steps: int | None = None
    eval_batch_size: int | None = None
    token_training_loss: Callable[[TokenLossBatch], Tensor] | None = None
    _: KW_ONLY
    forward_takes_labels: bool = False  # in training: `labels`, [B, L], -100 outside the answer
    cuda_graph: bool = False  # on CUDA, replay each training pass as a graph

    def __post_init__(self) -> None:
        _require_counts(self, "batch_size", "max_steps", "eval_batch_size")
        if self.training_loss is not None and self.token_training_loss is not None:
            raise ContractError("set training_loss or token_training_loss, not both")


def _require_counts(owner: object, *names: str) -> None:
    for name in names:
        value = getattr(owner, name)
        if value is not None and (type(value) is not int or value < 1):
            raise ContractError(f"{name} must be a positive int, not {value!r}")


def count_model_state_elements(model: nn.Module) -> int:
    """Counts the elements of the model's distinct parameters and persistent buffers.

    The judge also counts every other tensor that the model keeps.
    """
    state = model.state_dict(keep_vars=True).values()
    return sum({id(t): t.numel() for t in state if isinstance(t, Tensor)}.values())


def assert_model_state(model: nn.Module, spec: ModelSpec) -> int:
    """Returns the model's number of elements. Raises ModelTooLargeError if it is over the cap."""
    count = count_model_state_elements(model)
    if count > spec.maximum_model_state_elements:
        raise ModelTooLargeError(count, spec.maximum_model_state_elements)
    return count
