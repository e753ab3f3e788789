"""The training loop. An ordinary step reads nothing back from the device."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from benchmark import (
    MAX_BATCH_USES,
    BackwardPassContext,
    BatchReuseContext,
    OptimizerBundle,
    Submission,
)
from kit.protocol import Message, Note, Progress
from kit.runner.batches import Batch, Batches
from kit.runner.budget import Budget, graphs_compiled
from kit.runner.failure import RunError, blame
from kit.runner.machine import autocast
from kit.runner.submission import DEFAULT_BATCH_SIZE, batch_loss, custom_loss, wants_flat
from kit.runner.threads import ThreadTuner


class Trainer:
    def __init__(
        self,
        *,
        submission: Submission,
        model: nn.Module,
        bundle: OptimizerBundle,
        device: torch.device,
        budget: Budget,
        vocab_size: int,
        send: Callable[[Message], None],
        tuner: ThreadTuner | None = None,
    ) -> None:
        self.submission, self.model, self.bundle = submission, model, bundle
        self.budget, self.vocab_size, self.send = budget, vocab_size, send
        self.tuner = tuner
        self.parameters = list(model.parameters())
        self.autocast = autocast(device)
        # NaN and infinity survive a sum, so one look now and then misses none of them.
        self.loss_sum = torch.zeros((), device=device)

    def run(self, batches: Batches, seed: int) -> float:
        """Trains until the budget is spent, and returns the last step's loss."""
        budget = self.budget
        flat = wants_flat(self.submission)
        stream = batches.stream(self._batch_size(len(batches.rows)), seed, flat=flat)
        self.model.train()
        budget.begin_steps()
        loss, uses = None, 0
        while budget.allows_step():
            if not uses:
                batch = next(stream)
            loss = self.step(batch)
            uses += 1
            if not self.reuse(uses, loss):
                uses = 0
            if budget.report_due():
                self._report()
        if loss is None:
            raise RunError("no_steps", "importing and building left no time for a single step")
        if budget.unreported:
            self._report()
        if self.tuner:
            self.tuner.close()
        return loss.item()

    def _batch_size(self, rows: int) -> int:
        wanted = self.submission.batch_size or DEFAULT_BATCH_SIZE
        if wanted > rows:
            text = f"The batch size is {wanted:,}, so every batch held all {rows:,} rows."
            self.send(Note(text=text))
        return min(wanted, rows)

    def step(self, batch: Batch) -> Tensor:
        bundle, passes = self.bundle, self.bundle.backward_passes_per_step
        for index in range(1, passes + 1):
            bundle.optimizer.zero_grad(set_to_none=True)
            with self.autocast:
                loss = batch_loss(self.submission, self.model, batch, self.vocab_size)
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
        return loss

    def _clip(self) -> None:
        """`clip_grad_norm_(parameters, 1)` to the bit, without its sorting of them each step."""
        if gradients := [p.grad for p in self.parameters if p.grad is not None]:
            norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients)))
            torch._foreach_mul_(gradients, norm.add_(1e-6).reciprocal_().clamp_max_(1.0))

    def reuse(self, uses: int, loss: Tensor) -> bool:
        ask = self.bundle.should_reuse_batch
        if ask is None or uses == MAX_BATCH_USES:
            return False
        with torch.no_grad():  # the contract hands it a float, so this callback costs a sync
            return bool(ask(BatchReuseContext(self.budget.steps, uses, loss.item())))

    def _report(self) -> None:
        budget, step = self.budget, self.budget.steps
        mean = self.loss_sum.item() / (budget.unreported * self.bundle.backward_passes_per_step)
        if not math.isfinite(mean):
            first = step - budget.unreported + 1
            when = f"at step {step:,}" if first == step else f"in steps {first:,} to {step:,}"
            message = f"the loss became {mean} {when}"
            raise RunError("non_finite_loss", message, custom_loss(self.submission))
        self.loss_sum.zero_()
        budget.reported()
        # Compiled code is tied to its thread count, and a trial must not risk the deadline.
        if self.tuner and not graphs_compiled() and budget.seconds_left() > 1:
            self.tuner.observe(budget.step_seconds)
        self.send(Progress(step=step, loss=mean, done=budget.progress()))
