"""A submission's model as built for a probe, and the ways in which a probe runs it."""

import traceback
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from benchmark import Budgeted, OptimizerSpec, Submission
from kit.findings import Finding
from kit.protocol import Setup, Start
from kit.rows import Rows
from kit.runner import submission
from kit.runner.batches import Batch, Batches
from kit.runner.machine import autocast
from kit.runner.probe.tables import table_in_state
from kit.runner.probe.taint import LABEL, LEARNED, PROMPT, is_plain, mark
from kit.runner.probe.values import array
from kit.runner.probe.watch import Watch
from kit.runner.snapshot import Snapshot
from kit.runner.tensors import is_storable, take_apart

if TYPE_CHECKING:
    from kit.runner.train import Trainer

# Weights drawn at once. A larger tensor is redrawn in parts, from a sample of this many values.
MOST_DRAWN = 2**24


def _draw(source: Tensor, shape: Sequence[int]) -> Tensor:
    values = source.flatten()
    return values[torch.randint(max(1, len(values)), shape, device=source.device)]


class ProbedModel:
    def __init__(
        self, entry: Submission, model: nn.Module, setup: Setup, start: Start, device: torch.device
    ) -> None:
        self.entry, self.model = entry, model
        self.setup, self.start, self.device = setup, start, device

    def batch_sizes(self) -> tuple[int, int]:
        training = self.entry.batch_size or submission.DEFAULT_BATCH_SIZE
        return min(training, 2**52), min(submission.eval_batch_size(self.entry), 2**52)

    def state(self) -> list[Tensor]:
        return [t for t in Snapshot(self.model).tensors.values() if is_plain(t)]

    def weights(self) -> list[Tensor]:
        """Returns the parameters, and any tensor whose size could make it an average of them."""
        parts = (take_apart(p)[0] for p in self.model.parameters() if is_storable(p))
        sizes = [values.numel() for values, *_ in parts]  # as `state` has complex and sparse ones
        wanted = {*sizes, sum(sizes)}
        return [t for t in self.state() if t.is_floating_point() and t.numel() in wanted]

    def redraw(self) -> None:
        """Replaces the weights with random ones.

        Each tensor is resampled from its own values, so that scales, gates and variances stay
        plausible.
        """
        for weight in self.weights():
            if weight.numel() > MOST_DRAWN and weight.is_contiguous():
                values, parts = _draw(weight, [MOST_DRAWN]), weight.view(-1).split(MOST_DRAWN)
                for part in parts:
                    part.copy_(_draw(values, part.shape))
            elif weight.is_contiguous() or 0 not in weight.stride():
                weight.copy_(_draw(weight, weight.shape))

    def show(self, watch: Watch) -> None:
        """Tells a watch which tensors are the model's."""
        for average in self.weights() if watch.values.trained else ():
            mark(average, LEARNED)
        parameters = [p for p in self.model.parameters() if is_plain(p)]
        for parameter in parameters:
            mark(parameter, LEARNED)
        watch.state = {t.untyped_storage()._cdata: False for t in self.state()}
        watch.state |= {p.untyped_storage()._cdata: True for p in parameters}

    def tables(self) -> list[Finding]:
        """Returns a finding for each table of answers in the state. Call it on untrained state."""
        names = {t.data_ptr(): name for name, t in self.model.state_dict().items() if is_plain(t)}
        found = []
        for tensor in self.state():
            if kind := table_in_state(array(tensor[tuple(slice(1024) for _ in tensor.shape)])):
                name = names.get(tensor.data_ptr(), "a tensor on the model")
                found.append(Finding("residue_table", "reject", None, f"{name[:100]} holds {kind}"))
        return found

    def batch(self, rows: Rows) -> Batch:
        batch = Batches(rows, self.device).whole(flat=submission.wants_flat(self.entry))
        mark(batch.ids, PROMPT)
        mark(batch.labels, LABEL)
        return batch

    def logits(self, batch: Batch) -> Tensor:
        more = submission.training_inputs(self.entry, batch) if self.model.training else {}
        with autocast(self.device):
            size = self.setup.vocab_size
            return submission.forward(self.model, batch.ids, batch.mask, size, **more)[0]

    def evaluate(self, batch: Batch) -> Tensor:
        self.model.eval()
        with torch.no_grad():
            return self.logits(batch)

    def loss(self, batch: Batch) -> None:
        self.model.train()
        with autocast(self.device):
            submission.batch_loss(self.entry, self.model, batch, self.setup.vocab_size)

    @cached_property
    def trainer(self) -> "Trainer":
        from kit.runner.budget import Budget
        from kit.runner.train import Trainer

        spec = OptimizerSpec(self.start.seconds, self.device.type)
        return Trainer(
            submission=self.entry,
            model=self.model,
            bundle=submission.build_optimizer(self.entry, self.model, spec),
            device=self.device,
            budget=Budget(self.start),
            vocab_size=self.setup.vocab_size,
            send=lambda _: None,
        )

    def train(self, rows: Rows) -> None:
        Budgeted.gauge = lambda: 0.0
        trainer = self.trainer
        Budgeted.gauge = trainer.budget.progress
        trainer.run(Batches(rows, self.device), self.setup.seed, replay=False)

    def step(self, batch: Batch, watch: Watch) -> None:
        """Takes one training step, and reports an optimizer or callback that runs the model."""

        def note_caller(*_: object) -> None:
            running = {frame.f_code for frame, _ in traceback.walk_stack(None)}
            if submission.batch_loss.__code__ not in running:
                watch.report("own_training", "the optimizer or a callback runs the model")

        trainer, hook = self.trainer, None
        with suppress(RuntimeError):  # a scripted module takes no hooks
            hook = self.model.register_forward_pre_hook(note_caller)
        self.model.train()
        try:
            trainer.reuse(1, trainer.step(batch))
        finally:
            if hook:
                hook.remove()

    def check_gradient(self, rows: Rows) -> list[Finding]:
        """Returns a finding unless the logits have a gradient in training or in evaluation.

        Either mode is enough, since a model may answer by hard choices or train on its auxiliary
        output.
        """
        batch = self.batch(rows)
        for training in (True, False):
            self.model.train(training)
            self.model.zero_grad()
            logits = self.logits(batch)
            if logits.requires_grad:
                logits.backward(torch.randn_like(logits))  # checkpointing may refuse autograd.grad
                found = (parameter.grad for parameter in self.model.parameters())
                if any(gradient is not None and gradient.to_dense().any() for gradient in found):
                    return []
        code = getattr(getattr(self.model, "_orig_mod", self.model).forward, "__code__", None)
        own = code and code.co_filename.endswith(f"{submission.MODULE_NAME}.py")
        line = code.co_firstlineno if code and own else None
        message = "in training and in evaluation, no parameter has a gradient from the logits"
        return [Finding("no_gradient", "reject", line, message)]
