"""Trains on the GPU in this process. Call it through `forks.in_fork`."""

import tempfile
import warnings
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import torch

from benchmark import Budgeted, OptimizerSpec
from kit.data import catalog
from kit.protocol import Note, Setup, Start
from kit.runner import machine, submission
from kit.runner.batches import Batches
from kit.runner.budget import Budget
from kit.runner.train import Trainer

ROWS = 128


def _trainer(source, dataset, steps, send):
    data = catalog.load(dataset)
    sizes = data.info.model_dump(include={"vocab_size", "max_seq_len"})
    setup = Setup(device="cuda", threads=1, rlimits={}, seed=0, max_elements=10**9, **sizes)
    device, ready = machine.prepare(setup)
    assert ready.device == "cuda", ready.cuda_obstacle
    with tempfile.NamedTemporaryFile(suffix=".py") as file:
        Path(file.name).write_bytes(source)
        entry = submission.load(Path(file.name))
    budget = Budget(Start(seconds=60, exact_steps=steps, max_steps=None))
    Budgeted.gauge = budget.progress
    model = submission.build_model(entry, setup, device)
    trainer = Trainer(
        submission=entry,
        model=model,
        bundle=submission.build_optimizer(entry, model, OptimizerSpec(60, device.type)),
        device=device,
        budget=budget,
        vocab_size=setup.vocab_size,
        send=send,
    )
    return trainer, Batches(data.train.spread(ROWS), device)


def trained(source, steps, dataset="easy"):
    """Returns how training moved the model's state, its notes, and how many passes ran eagerly."""
    sent, calls = [], []
    trainer, batches = _trainer(source, dataset, steps, sent.append)
    trainer.model.register_forward_pre_hook(lambda *_: calls.append(1))

    def state():
        return torch.cat([t.flatten().float() for t in trainer.model.state_dict().values()]).cpu()

    before = state()
    loss = trainer.run(batches, 0)
    notes = [m.text for m in sent if isinstance(m, Note) and "batch size" not in m.text]
    return SimpleNamespace(
        moved=(state() - before).numpy(), loss=loss, notes=notes, python_passes=len(calls)
    )


def waits_in_a_step(source, dataset="easy"):
    """Counts the host synchronisations in an eager step after the first, with its batch."""
    trainer, batches = _trainer(source, dataset, 10**6, print)
    stream = batches.stream(ROWS, 0, flat=submission.wants_flat(trainer.submission))
    for batch in islice(stream, 2):
        with warnings.catch_warnings(record=True, action="always") as caught:
            torch.cuda.set_sync_debug_mode("warn")
            next(batches.stream(ROWS, 1, flat=True))
            trainer.reuse(1, trainer.step(batch))
            torch.cuda.set_sync_debug_mode("default")
    return sum("called a synchronizing" in str(warning.message) for warning in caught)
