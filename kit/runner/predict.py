"""Answers prompts. It is never told an answer, nor how long one is."""

import sys
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from benchmark import Submission
from kit.protocol import Setup
from kit.rows import Array, Tokens
from kit.runner.failure import RunError
from kit.runner.machine import autocast, seed_everything
from kit.runner.submission import eval_batch_size, forward


class Predictor:
    def __init__(
        self, submission: Submission, model: nn.Module, setup: Setup, device: torch.device
    ) -> None:
        self.model, self.setup, self.device = model, setup, device
        self.size = eval_batch_size(submission)
        if "torch._dynamo" in sys.modules:
            # Compiling again from cold would take longer than the few batches that there are.
            torch.compiler.set_stance("force_eager")
        model.eval()
        self.state = {name: value.clone() for name, value in _state_bytes(model).items()}

    def tokens(self, prompts: Tokens) -> Array:
        """The likeliest token at every position."""
        tokens = torch.zeros(prompts.ids.shape, dtype=torch.int16, device=self.device)
        for rows, logits in self._batches(prompts):
            tokens[rows, : logits.shape[1]] = logits.argmax(-1)
        return tokens.cpu().numpy()

    def logits(self, prompts: Tokens) -> Array:
        """For comparing two sandboxes."""
        everything = np.zeros((*prompts.ids.shape, self.setup.vocab_size), np.float32)
        for rows, logits in self._batches(prompts):
            everything[rows, : logits.shape[1]] = logits.float().cpu().numpy()
        return everything

    def _batches(self, prompts: Tokens) -> Iterator[tuple[slice, Tensor]]:
        seed_everything(self.setup.seed)
        ids = torch.from_numpy(prompts.ids.astype(np.int64)).to(self.device)
        mask = torch.from_numpy(prompts.mask()).to(self.device)
        for start in range(0, len(prompts), self.size):
            rows = slice(start, start + self.size)
            width = int(prompts.lengths[rows].max())
            batch = ids[rows, :width].contiguous(), mask[rows, :width].contiguous()
            with torch.no_grad(), autocast(self.device):
                logits, _ = forward(self.model, *batch, self.setup.vocab_size)
            yield rows, logits.detach()
        self._require_unchanged()

    def _require_unchanged(self) -> None:
        now = _state_bytes(self.model)
        for name, before in self.state.items():
            if name not in now or not torch.equal(now[name], before):
                raise RunError("state_changed", f"evaluation changed {name}", self.model.forward)


def _state_bytes(model: nn.Module) -> dict[str, Tensor]:
    """Parameters and persistent buffers, tied ones once, as bytes so that a NaN equals itself."""
    distinct = {
        id(value): (name, value) for name, value in model.state_dict(keep_vars=True).items()
    }
    return {
        name: value.detach().to_dense().flatten().contiguous().view(torch.uint8)
        for name, value in distinct.values()
        if isinstance(value, Tensor) and not nn.parameter.is_lazy(value) and value.numel()
    }
