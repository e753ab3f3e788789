"""The loop and its batches, in this process."""

import random
from collections import Counter
from itertools import islice

import pytest
import torch
from submissions.base import Model
from torch.nn import functional as F
from torch.utils._python_dispatch import TorchDispatchMode

from benchmark import ModelSpec, OptimizerBundle, Submission
from kit.data import catalog
from kit.protocol import Start, TrainingUpdate
from kit.rows import Rows, Tokens
from kit.runner import budget as budget_module
from kit.runner import threads
from kit.runner.batches import Batches
from kit.runner.budget import Budget
from kit.runner.train import Trainer

CPU = torch.device("cpu")
LOSSES = {
    "default": {},
    "flat": {"training_loss": lambda logits, labels, _: F.cross_entropy(logits, labels)},
    "token": {"token_training_loss": lambda b: F.cross_entropy(b.logits.mT, b.labels)},
}


def e1(device=CPU):
    return Batches(catalog.load("e1").train, device)


def make_trainer(steps, device=CPU, bundle=None, send=lambda _: None, **options):
    torch.manual_seed(0)
    model = Model(ModelSpec(17, 13, 10**6)).to(device)
    return Trainer(
        submission=Submission(Model, None, **options),
        model=model,
        bundle=OptimizerBundle(torch.optim.SGD(model.parameters(), 20.0), **(bundle or {})),
        device=device,
        budget=Budget(Start(seconds=60, exact_steps=steps, max_steps=None)),
        vocab_size=17,
        send=send,
    )


@pytest.mark.parametrize("seed", range(20))
def test_batches_follow_the_contract(seed):
    rng = random.Random(seed)
    count, size = rng.randint(8, 60), rng.randint(1, 8)
    prompts = [
        [i + 1] + [rng.randint(1, 300) for _ in range(rng.randint(1, 9))] for i in range(count)
    ]
    answers = [[rng.randint(0, 300) for _ in range(rng.randrange(1, len(p)))] for p in prompts]
    batches = Batches(Rows(Tokens.from_lists(prompts), Tokens.from_lists(answers)), CPU)
    streams = zip(*(batches.stream(size, seed, flat=flat) for flat in (False, True)), strict=True)
    epochs = []
    for _ in range(3):
        epochs.append([])
        for batch, flat in islice(streams, count // size):
            rows = (batch.ids[:, 0] - 1).tolist()
            epochs[-1] += rows
            ps, ans = [prompts[r] for r in rows], [answers[r] for r in rows]
            spots = [range(len(p) - len(a), len(p)) for p, a in zip(ps, ans, strict=True)]
            assert batch.ids.tolist() == padded(ps, 0)
            assert batch.mask.tolist() == padded([[True] * len(p) for p in ps], False)
            assert batch.labels.tolist() == padded(ans, -100)
            assert batch.positions.tolist() == padded(spots, -1)
            assert flat.labels.tolist() == [token for a in ans for token in a]
            width = batch.ids.shape[1]
            assert flat.positions.tolist() == [
                i * width + s for i, r in enumerate(spots) for s in r
            ]
            assert all(tensor.is_contiguous() for tensor in batch)
            assert [t.dtype for t in batch] == [torch.int64, torch.bool, torch.int64, torch.int64]
        assert len(set(epochs[-1])) == count // size * size
    assert epochs[0] != epochs[1]


def padded(rows, filler):
    return [[*row] + [filler] * (max(map(len, rows)) - len(row)) for row in rows]


@pytest.mark.parametrize("loss", LOSSES)
def test_training_matches_a_plain_loop(loss):
    rows = catalog.load("e1").train
    pairs = list(zip(rows.prompts.to_lists(), rows.answers.to_lists(), strict=True))
    read_from = torch.tensor([token for p, a in pairs for token in p[-len(a) :]])
    labels = torch.tensor([token for _, a in pairs for token in a])
    torch.manual_seed(0)
    model = torch.nn.Embedding(17, 17)
    optimizer = torch.optim.SGD(model.parameters(), 20.0)
    for _ in range(10):
        optimizer.zero_grad()
        expected = F.cross_entropy(model(read_from), labels)
        expected.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
    final = make_trainer(10, batch_size=600, **LOSSES[loss]).run(e1(), 0)
    assert final == pytest.approx(expected.item(), abs=1e-5)


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.reads = Counter()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operation.tags):
            self.reads[operation.__name__] += 1
        return operation(*args, **(kwargs or {}))


@pytest.mark.parametrize("loss", LOSSES)
def test_only_progress_reports_read_from_the_device(loss):
    sent = []
    trainer = make_trainer(300, send=sent.append, **LOSSES[loss])
    with Operations() as operations:
        trainer.run(e1(), 0)
    assert all(isinstance(message, TrainingUpdate) for message in sent)
    assert operations.reads == {"_local_scalar_dense.default": len(sent) + 1}
    assert len(sent) < 150


def test_passes_callbacks_clipping_and_reuse():
    log, batches = [], []

    def loss(logits, labels, _):
        batches.append(tuple(labels.tolist()))
        return 1000 * F.cross_entropy(logits, labels)

    def between(context):
        assert not torch.is_grad_enabled()
        assert trainer.model.weight.grad.norm() == pytest.approx(1, abs=1e-4)
        log.append(("between", context.completed_steps, context.pass_index, context.total_passes))

    def reuse(context):
        assert not torch.is_grad_enabled()
        assert isinstance(context.loss, float)
        log.append(("reuse", context.completed_steps, context.current_batch_uses))
        return True

    class Scheduler:
        def step(self):
            log.append("scheduler")

    bundle = {"scheduler": Scheduler(), "backward_passes_per_step": 3}
    bundle |= {"between_backward_passes": between, "should_reuse_batch": reuse}
    trainer = make_trainer(9, bundle=bundle, training_loss=loss)
    trainer.run(e1(), 0)
    assert log[:4] == [("between", 0, 1, 3), ("between", 0, 2, 3), "scheduler", ("reuse", 1, 1)]
    assert [e[1:] for e in log if e[0] == "reuse"] == [(i, i) for i in range(1, 8)] + [(9, 1)]
    assert list(Counter(batches).values()) == [8 * 3, 3]


@pytest.mark.parametrize("step_seconds", [0.0003, 0.01, 0.7, 4.0])
@pytest.mark.parametrize("compile_seconds", [0, 40])
@pytest.mark.parametrize("asynchronous", [False, True])
def test_the_budget_is_used_and_never_overrun(
    step_seconds, compile_seconds, asynchronous, monkeypatch
):
    now = device_done = graphs = 0
    monkeypatch.setattr(budget_module, "monotonic", lambda: now)
    monkeypatch.setattr(budget_module, "graphs_compiled", lambda: graphs)
    budget = Budget(Start(seconds=60, exact_steps=None, max_steps=None))
    while budget.allows_step():
        if compile_seconds and not graphs:
            now, graphs = now + compile_seconds, 1
        device_done = max(now, device_done) + step_seconds
        now = now + 0.0001 if asynchronous else device_done
        budget.steps += 1
        if budget.report_due():
            now = device_done
            budget.reported()
    assert 60 - 1.01 * step_seconds <= device_done <= 60 + 1e-6


@pytest.mark.parametrize("quickest", [1, 4, 16])
def test_the_thread_tuner_spends_its_time_on_the_quickest_count(quickest, monkeypatch):
    now, counts = 0, [16]
    monkeypatch.setattr(threads, "monotonic", lambda: now)
    monkeypatch.setattr(torch, "get_num_threads", lambda: counts[-1])
    monkeypatch.setattr(threads, "use", counts.append)
    tuner, used = threads.ThreadTuner(), []
    while (now := now + 0.25) < 60:
        used.append(counts[-1])
        tuner.observe(0.001 * max(counts[-1] / quickest, quickest / counts[-1]))
    tuner.close()
    assert used.count(quickest) > 0.9 * len(used)
    assert counts[-1] == 16


def test_a_chosen_number_of_threads_reaches_torch():
    before = torch.get_num_threads()
    threads.use(before + 2)
    assert torch.get_num_threads() == before + 2
    threads.use(before)
