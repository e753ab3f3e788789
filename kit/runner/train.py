"""The training loop. An ordinary step reads nothing back from the device."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmark import (
    MAX_BATCH_USES,
    BackwardPassContext,
    BatchReuseContext,
    OptimizerBundle,
    Submission,
    TokenLossBatch,
)
from kit.protocol import Message, Note, Progress
from kit.runner.batches import Batch, Batches
from kit.runner.budget import Budget, graphs_compiled
from kit.runner.failure import RunError, blame
from kit.runner.machine import autocast
from kit.runner.submission import DEFAULT_BATCH_SIZE, forward
from kit.runner.threads import ThreadTuner


class Trainer:
    def __init__(
        self,
        *,
        submission: Submission,
        model: nn.Module,
        bundle: OptimizerBundle,
        batches: Batches,
        budget: Budget,
        vocab_size: int,
        send: Callable[[Message], None],
        tuner: ThreadTuner | None = None,
    ) -> None:
        self.submission, self.model, self.bundle = submission, model, bundle
        self.batches, self.budget, self.vocab_size, self.send = batches, budget, vocab_size, send
        self.tuner = tuner
        self.parameters = list(model.parameters())
        self.autocast = autocast(batches.device)
        self.custom_loss = submission.training_loss or submission.token_training_loss
        # NaN and infinity survive a sum, so one look now and then misses none of them.
        self.loss_sum = torch.zeros((), device=batches.device)
        self.unreported = 0

    def run(self, seed: int) -> float:
        """Trains until the budget is spent, and returns the last step's loss."""
        budget = self.budget
        flat = self.submission.token_training_loss is None
        stream = self.batches.stream(self._batch_size(), seed, flat=flat)
        self.model.train()
        budget.begin_steps()
        loss, uses = None, 0
        while budget.allows_step():
            if not uses:
                batch = next(stream)
            loss = self._step(batch)
            uses += 1
            if not self._reuse(uses, loss):
                uses = 0
            if budget.report_due():
                self._report()
        if loss is None:
            raise RunError("no_steps", "importing and building left no time for a single step")
        if self.unreported:
            self._report()
        if self.tuner:
            self.tuner.close()
        return loss.item()

    def _batch_size(self) -> int:
        wanted, rows = self.submission.batch_size or DEFAULT_BATCH_SIZE, len(self.batches.rows)
        if wanted > rows:
            text = f"The batch size is {wanted:,}, so every batch held all {rows:,} rows."
            self.send(Note(text=text))
        return min(wanted, rows)

    def _step(self, batch: Batch) -> Tensor:
        bundle, passes = self.bundle, self.bundle.backward_passes_per_step
        for index in range(1, passes + 1):
            bundle.optimizer.zero_grad(set_to_none=True)
            with self.autocast:
                loss = self._loss(batch)
            try:
                loss.backward()
            except RuntimeError as error:
                blame(error, self.model.forward)
                raise
            self._clip()
            loss = loss.detach()
            self.loss_sum.add_(loss)
            if index < passes and bundle.between_backward_passes is not None:
                context = BackwardPassContext(self.budget.steps, index, passes)
                with torch.no_grad():
                    bundle.between_backward_passes(context)
        try:
            bundle.optimizer.step()
            self.budget.steps += 1
            if bundle.scheduler is not None:
                bundle.scheduler.step()
        except Exception as error:
            blame(error, self.submission.build_optimizer)
            raise
        self.unreported += 1
        return loss

    def _loss(self, batch: Batch) -> Tensor:
        logits, auxiliary = forward(self.model, batch.ids, batch.mask, self.vocab_size)
        labels, positions = batch.labels, batch.positions
        if self.submission.token_training_loss is not None:
            index = positions.clamp_min(0)[..., None].expand(-1, -1, self.vocab_size)
            picked = logits.gather(1, index).float()
            tokens = TokenLossBatch(picked, labels, positions >= 0, positions, auxiliary)
            loss = self.submission.token_training_loss(tokens)
        else:
            picked = logits.flatten(0, 1).index_select(0, positions).float()
            if self.submission.training_loss is not None:
                loss = self.submission.training_loss(picked, labels, auxiliary)
            else:
                loss = F.cross_entropy(picked, labels)
        if not (isinstance(loss, Tensor) and loss.numel() == 1):
            raise RunError("wrong_shape", "the loss must be a scalar tensor", self.custom_loss)
        if not loss.requires_grad:
            culprit = self.custom_loss or self.model.forward
            raise RunError("contract", "the loss has no gradient path to the parameters", culprit)
        return loss.reshape(()) if loss.ndim else loss

    def _clip(self) -> None:
        """`clip_grad_norm_(parameters, 1)` to the bit, without its sorting of them each step."""
        if gradients := [p.grad for p in self.parameters if p.grad is not None]:
            norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients)))
            torch._foreach_mul_(gradients, norm.add_(1e-6).reciprocal_().clamp_max_(1.0))

    def _reuse(self, uses: int, loss: Tensor) -> bool:
        ask = self.bundle.should_reuse_batch
        if ask is None or uses == MAX_BATCH_USES:
            return False
        with torch.no_grad():  # the contract hands it a float, so this callback costs a sync
            return bool(ask(BatchReuseContext(self.budget.steps, uses, loss.item())))

    def _report(self) -> None:
        step = self.budget.steps
        mean = self.loss_sum.item() / (self.unreported * self.bundle.backward_passes_per_step)
        if not math.isfinite(mean):
            first = step - self.unreported + 1
            when = f"at step {step:,}" if first == step else f"in steps {first:,} to {step:,}"
            raise RunError("non_finite_loss", f"the loss became {mean} {when}", self.custom_loss)
        self.loss_sum.zero_()
        self.unreported = 0
        self.budget.reported()
        # Compiled code is tied to its thread count, and a trial must not risk the deadline.
        if self.tuner and not graphs_compiled() and self.budget.seconds_left() > 1:
            self.tuner.observe(self.budget.step_seconds)
        self.send(Progress(step=step, loss=mean, done=self.budget.progress()))
