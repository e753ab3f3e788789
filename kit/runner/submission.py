"""Imports a submission and calls it, holding what it returns to the contract."""

import importlib.util
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from benchmark import ModelSpec, OptimizerBundle, OptimizerSpec, Submission
from kit.runner.failure import RunError, blame

MODULE_NAME = "submission"
DEFAULT_BATCH_SIZE = 512


def load(path: Path) -> Submission:
    spec = importlib.util.spec_from_file_location(MODULE_NAME, path)
    assert spec and spec.loader
    module = sys.modules[MODULE_NAME] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    submission = getattr(module, "SUBMISSION", None)
    if not isinstance(submission, Submission):
        raise RunError("contract", "the file must set SUBMISSION = benchmark.Submission(...)")
    return submission


def build_model(submission: Submission, spec: ModelSpec, device: torch.device) -> nn.Module:
    build = submission.build_model
    model = build(spec)
    if not isinstance(model, nn.Module):
        raise RunError("contract", f"build_model returned {_kind(model)}, not a Module", build)
    for name in ("vocab_size", "max_seq_len"):
        if getattr(getattr(model, "config", None), name, None) != getattr(spec, name):
            raise RunError("contract", f"model.config.{name} must equal spec.{name}", build)
    model.to(device=device, dtype=torch.float32)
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


def forward(model: nn.Module, ids: Tensor, mask: Tensor, vocab_size: int) -> tuple[Tensor, Any]:
    try:
        output = model(ids, attention_mask=mask)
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


def _kind(value: object) -> str:
    return "None" if value is None else f"a {type(value).__name__}"
