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
from kit.protocol import Message, Note, Pause, TrainingUpdate
from kit.runner.batches import Batch, Batches
from kit.runner.budget import Budget, graphs_compiled
from kit.runner.failure import RunError, blame
from kit.runner.machine import autocast, is_cuda
from kit.runner.metrics import Metrics
from kit.runner.replay.replay import Replay, fuse
from kit.runner.submission import DEFAULT_BATCH_SIZE, batch_loss, custom_loss, wants_flat
from kit.runner.threads import ThreadTuner


class _LazyContext(BatchReuseContext):
    """Reads the loss from the device only if the callback asks for it."""

    def __init__(self, completed_steps: int, current_batch_uses: int, loss: Tensor | float) -> None:
        vars(self).update(
            completed_steps=completed_steps, current_batch_uses=current_batch_uses, _loss=loss
        )

    @property
    def loss(self) -> float:
        return float(vars(self)["_loss"])


def _values(parameter: Tensor) -> Tensor:
    """Returns the values of a parameter's gradient, as a dense tensor that shares their memory."""
    gradient = parameter.grad
    assert gradient is not None
    if gradient.layout == torch.strided:
        return gradient
    if gradient.is_sparse:  # it may list an index twice, which would make the norm wrong
        gradient = parameter.grad = gradient.coalesce()
    return gradient.values()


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
        metrics: Metrics | None = None,
        validate: Callable[[Pause], None] = lambda _: None,
    ) -> None:
        self.submission, self.model, self.bundle = submission, model, bundle
        self.budget, self.vocab_size, self.send = budget, vocab_size, send
        self.tuner, self.metrics, self.validate = tuner, metrics, validate
        self.parameters = list(model.parameters())
        self.autocast = autocast(device)
        # NaN and infinity survive a sum, so one look now and then misses none of them.
        self.loss_sum = torch.zeros((), device=device)
        self.summed_from = 0  # the step of the last point
        self.run_pass: Callable[[Batch], Tensor] = self._pass

    def run(self, batches: Batches, seed: int, *, replay: bool = True) -> float:
        """Trains until the budget is spent, and returns the last step's loss."""
        budget, size = self.budget, self.batch_size(len(batches.rows))
        replayed = replay and is_cuda(batches.device) and self._start_replay()
        flat = wants_flat(self.submission) and not replayed
        stream = batches.stream(size, seed, flat=flat, alike=replayed)
        self.model.train()
        budget.begin_steps()
        loss, uses, shapes = None, 0, set[torch.Size]()
        while budget.allows_step():
            if not uses:
                batch = next(stream)
                if batch.ids.shape not in shapes:
                    shapes.add(batch.ids.shape)
                    budget.warming_up = True
            loss = self.step(batch)
            uses += 1
            if not self.reuse(uses, loss):
                uses = 0
            if budget.report_due():
                self._report()
            if number := budget.validation_due():
                if budget.unreported:  # the device must catch up before the clock stops
                    self._report()
                with budget.paused():
                    self.validate(Pause(step=budget.steps, number=number))
        if loss is None:
            raise RunError("no_steps", "importing and building left no time for a single step")
        if budget.unreported:
            self._report()
        if self.tuner:
            self.tuner.close()
        return loss.item()

    def _start_replay(self) -> bool:
        if not self.submission.cuda_graph:
            return False
        logged = [self.metrics.table] if self.metrics else []
        replay = Replay(self._pass, self.model, self.budget, self._note, logged)
        if self.submission.training_loss:
            replay.stop("the shapes that training_loss gets vary. Use token_training_loss")
            return False
        self.run_pass = replay
        fuse(self.bundle.optimizer)
        return True

    def _note(self, text: str) -> None:
        self.send(Note(text=text))

    def batch_size(self, rows: int) -> int:
        wanted = self.submission.batch_size or DEFAULT_BATCH_SIZE
        if wanted > rows:
            self._note(f"The batch size is {wanted:,}, so every batch held all {rows:,} rows.")
        return min(wanted, rows)

    def step(self, batch: Batch) -> Tensor:
        bundle, passes = self.bundle, self.bundle.backward_passes_per_step
        for index in range(1, passes + 1):
            bundle.optimizer.zero_grad(set_to_none=True)
            loss = self.run_pass(batch)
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

    def _pass(self, batch: Batch) -> Tensor:
        loss = self._loss(batch)
        try:
            loss.backward()
        except RuntimeError as error:
            blame(error, self.model.forward)
            raise
        self._clip()
        return loss.detach()

    def _loss(self, batch: Batch) -> Tensor:
        with self.autocast:
            return batch_loss(self.submission, self.model, batch, self.vocab_size)

    def _clip(self) -> None:
        """Clips the gradients to norm 1.

        The result is identical to `clip_grad_norm_`'s, which is slower because it sorts the tensors
        on every step.
        """
        if gradients := [_values(p) for p in self.parameters if p.grad is not None]:
            norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients)))
            torch._foreach_mul_(gradients, norm.add_(1e-6).reciprocal_().clamp_max_(1.0))

    def reuse(self, uses: int, loss: Tensor) -> bool:
        """Returns whether the submission wants another step on the same batch."""
        ask = self.bundle.should_reuse_batch
        if ask is None or uses == MAX_BATCH_USES:
            return False
        with torch.no_grad():
            return bool(ask(_LazyContext(self.budget.steps, uses, loss.clone())))

    def _report(self) -> None:
        budget, step = self.budget, self.budget.steps
        passes = (step - self.summed_from) * self.bundle.backward_passes_per_step
        mean = self.loss_sum.item() / passes
        if not math.isfinite(mean):
            first = step - budget.unreported + 1
            when = f"at step {step:,}" if first == step else f"in steps {first:,} to {step:,}"
            message = f"the loss became {mean} {when}"
            raise RunError("non_finite_loss", message, custom_loss(self.submission))
        metrics = {}
        if is_point := budget.at_point():
            self.loss_sum.zero_()
            self.summed_from, metrics = step, self.metrics.take() if self.metrics else {}
        budget.reported()
        # Compiled code is tied to its thread count, and a trial must not risk the deadline.
        if self.tuner and not graphs_compiled() and budget.seconds_left() > 1:
            self.tuner.observe(budget.step_seconds)
        done = budget.progress()
        self.send(
            TrainingUpdate(step=step, loss=mean, done=done, is_point=is_point, metrics=metrics)
        )
