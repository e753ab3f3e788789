"""Imports a submission, calls its functions, and checks that their results follow the contract."""

import importlib.util
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from types import CodeType
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmark import IGNORED, ModelSpec, OptimizerBundle, OptimizerSpec, Submission, TokenLossBatch
from kit.protocol import Setup
from kit.runner.batches import Batch
from kit.runner.failure import RunError, blame
from kit.runner.machine import seed_everything
from kit.runner.tensors import in_single_precision

MODULE_NAME = "submission"
DEFAULT_BATCH_SIZE = 512


def load(path: Path, *code: CodeType) -> Submission:
    """Imports the file and returns its SUBMISSION.

    If `code` is given, it runs instead, in order.
    """
    spec = importlib.util.spec_from_file_location(MODULE_NAME, path)
    assert spec
    module = sys.modules[MODULE_NAME] = importlib.util.module_from_spec(spec)
    for part in code or [compile(path.read_bytes(), path, "exec", dont_inherit=True)]:
        exec(part, vars(module))
    submission = getattr(module, "SUBMISSION", None)
    if not isinstance(submission, Submission):
        raise RunError("contract", "the file must set SUBMISSION = benchmark.Submission(...)")
    return submission


def eval_batch_size(submission: Submission) -> int:
    return submission.eval_batch_size or submission.batch_size or DEFAULT_BATCH_SIZE


def place(model: nn.Module, device: torch.device) -> None:
    """Moves a model to the device as float32, and its complex tensors as complex64."""
    model._apply(in_single_precision)  # `to(dtype=...)` would drop the imaginary parts
    model.to(device=device)


def build_model(
    submission: Submission,
    setup: Setup,
    device: torch.device,
    place: Callable[[nn.Module, torch.device], None] = place,
) -> nn.Module:
    seed_everything(setup.seed)
    spec = ModelSpec(setup.vocab_size, setup.max_seq_len, setup.max_elements)
    build = submission.build_model
    model = build(spec)
    if not isinstance(model, nn.Module):
        raise RunError("contract", f"build_model returned {_kind(model)}, not a Module", build)
    for name in ("vocab_size", "max_seq_len"):
        if getattr(getattr(model, "config", None), name, None) != getattr(spec, name):
            raise RunError("contract", f"model.config.{name} must equal spec.{name}", build)
    place(model, device)
    return model


def build_optimizer(
    submission: Submission, model: nn.Module, spec: OptimizerSpec
) -> OptimizerBundle:
    build = submission.build_optimizer
    bundle = build(model, spec)
    if not isinstance(bundle, OptimizerBundle):
        message = f"build_optimizer returned {_kind(bundle)}; wrap it in OptimizerBundle(...)"
        raise RunError("contract", message, build)
    for member in ("zero_grad", "step", "state_dict", "param_groups"):
        if not hasattr(bundle.optimizer, member):
            raise RunError("contract", f"the optimizer has no {member}", build)
    held = Counter(id(p) for group in bundle.optimizer.param_groups for p in group["params"])
    for name, parameter in model.named_parameters():
        times = held.pop(id(parameter), 0)
        if parameter.requires_grad and times != 1:
            message = f"the optimizer must hold {name} exactly once, and holds it {times} times"
            raise RunError("contract", message, build)
    if held:
        raise RunError("contract", "the optimizer holds a tensor that is not the model's", build)
    return bundle


def custom_loss(submission: Submission) -> object:
    return submission.training_loss or submission.token_training_loss


def wants_flat(submission: Submission) -> bool:
    """Returns whether batches can list their answer tokens flat, which is quicker than by row."""
    return not (submission.token_training_loss or submission.forward_takes_labels)


def training_inputs(submission: Submission, batch: Batch) -> dict[str, Tensor]:
    """Returns the extra arguments of `forward` in training: the labels, if it takes them."""
    if not submission.forward_takes_labels:
        return {}
    # Padding has position -1 and the lowest label, so it loses to whatever is at position 0.
    labels = torch.full_like(batch.ids, IGNORED)
    return {"labels": labels.scatter_reduce(1, batch.positions.clamp_min(0), batch.labels, "amax")}


def forward(
    model: nn.Module, ids: Tensor, mask: Tensor, vocab_size: int, **more: Tensor
) -> tuple[Tensor, Any]:
    try:
        output = model(ids, attention_mask=mask, **more)
    except TypeError as error:  # from a signature that does not fit
        blame(error, model.forward)
        raise
    if not (isinstance(output, tuple | list) and len(output) == 2 and torch.is_tensor(output[0])):
        message = f"forward must return (logits, auxiliary), and returned {_kind(output)}"
        raise RunError("wrong_shape", message, model.forward)
    logits, auxiliary = output
    if logits.shape != (*ids.shape, vocab_size):
        message = (
            f"logits must be [batch, length, vocab] = {[*ids.shape, vocab_size]}, "
            f"and are {list(logits.shape)}"
        )
        raise RunError("wrong_shape", message, model.forward)
    return logits, auxiliary


def batch_loss(submission: Submission, model: nn.Module, batch: Batch, vocab_size: int) -> Tensor:
    more = training_inputs(submission, batch)
    logits, auxiliary = forward(model, batch.ids, batch.mask, vocab_size, **more)
    labels, positions = batch.labels, batch.positions
    if positions.ndim == 1:
        picked = logits.flatten(0, 1).index_select(0, positions).float()
    else:
        index = positions.clamp_min(0)[..., None].expand(-1, -1, vocab_size)
        picked = logits.gather(1, index).float()
    if submission.token_training_loss is not None:
        tokens = TokenLossBatch(picked, labels, positions >= 0, positions, auxiliary)
        loss = submission.token_training_loss(tokens)
    elif submission.training_loss is None:
        loss = F.cross_entropy(picked.flatten(0, -2), labels.flatten())
    elif positions.ndim == 1:
        loss = submission.training_loss(picked, labels, auxiliary)
    else:
        loss = submission.training_loss(picked[positions >= 0], labels[positions >= 0], auxiliary)
    if not (isinstance(loss, Tensor) and loss.numel() == 1):
        raise RunError("wrong_shape", "the loss must be a scalar tensor", custom_loss(submission))
    if not loss.requires_grad:
        culprit = custom_loss(submission) or model.forward
        raise RunError("contract", "the loss has no gradient path to the parameters", culprit)
    return loss.reshape(()) if loss.ndim else loss


def _kind(value: object) -> str:
    return "None" if value is None else f"a {type(value).__name__}"
