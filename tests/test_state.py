"""What survives the hand-off, and what it counts as."""

import random
from collections import Counter, defaultdict, deque, namedtuple
from http import HTTPStatus
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from benchmark import ModelSpec, assert_model_state, count_model_state_elements
from kit.protocol import MAX_HEADER_BYTES
from kit.runner.restore import Checkpoint
from kit.runner.snapshot import Snapshot

PAIR = namedtuple("PAIR", "a b")


def carry(build, train=lambda model: None):
    """The trained model, the rebuilt one, and what was lost between them."""
    trained, rebuilt = build(), build()
    built = Snapshot(trained)
    train(trained)
    data = Snapshot(trained, built).save()
    assert len(data) < MAX_HEADER_BYTES
    checkpoint = Checkpoint(data)
    checkpoint.load_into(rebuilt)
    return trained, rebuilt, set(checkpoint.lost)


def tied():
    model = nn.Sequential(nn.Embedding(5, 3), nn.Linear(3, 5, bias=False))
    model[1].weight = model[0].weight
    model.register_buffer("kept", torch.rand(2, 4).T)
    model.register_buffer("cache", torch.rand(7), persistent=False)
    model.plain = torch.rand(11)
    return model


def test_tied_weights_count_once_and_stay_tied():
    trained, rebuilt, _ = carry(tied)
    assert Snapshot(trained).elements == 15 + 8 + 7 + 11
    assert count_model_state_elements(trained) == 15 + 8
    assert assert_model_state(trained, ModelSpec(1, 1, 23)) == 23
    with pytest.raises(ValueError, match="the cap is 22"):
        assert_model_state(trained, ModelSpec(1, 1, 22))
    assert rebuilt[1].weight is rebuilt[0].weight
    for name in ("kept", "cache", "plain"):
        assert torch.equal(getattr(rebuilt, name), getattr(trained, name))


@pytest.mark.parametrize(
    "build",
    [
        lambda: nn.GRU(4, 4),
        lambda: nn.LazyLinear(4),
        lambda: nn.BatchNorm1d(4),
        lambda: nn.LazyBatchNorm1d(),
        lambda: nn.utils.parametrizations.spectral_norm(nn.Linear(4, 4)),
        lambda: nn.TransformerEncoderLayer(4, 2, 8),
        lambda: torch.compile(nn.Linear(4, 4), backend="eager"),
        lambda: torch.jit.script(nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))),
    ],
    ids="gru lazy batch_norm lazy_buffers parametrized transformer compiled scripted".split(),  # noqa: SIM905
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_torchs_own_modules_survive(build):
    x = torch.randn(3, 4)
    trained, rebuilt, lost = carry(build, lambda model: model(x))
    assert torch.equal(rebuilt.eval()(x)[0], trained.eval()(x)[0])
    assert not lost


def random_value(rng, depth):
    leaves = [None, True, rng.random(), float("inf"), 2**80, "téxt", torch.rand(rng.randint(0, 3))]
    leaves += [torch.rand(2).bfloat16(), torch.rand(2, dtype=torch.cfloat), np.arange(4)[::-2]]
    leaves += [np.arange(1)[::-1], torch.rand(1).expand(3), range(2, 9), frozenset([1])]
    if depth == 0 or rng.random() < 0.3:
        return rng.choice(leaves)
    items = [random_value(rng, depth - 1) for _ in range(rng.randint(0, 3))]
    keyed = dict(zip(rng.sample(["a", 1, (2, "b"), None], 3), items, strict=False))
    return rng.choice([items, tuple(items), deque(items), keyed, {1, 2}])


@pytest.mark.parametrize("seed", range(100))
def test_any_nest_of_values_replaces_any_other(seed):
    def build():
        model = nn.Module()
        model.value, model.deleted = random_value(random.Random(seed), 3), 1
        return model

    def train(model):
        model.value = [model.value, random_value(random.Random(-seed - 0.5), 3)][:: seed % 2 or -1]
        del model.deleted

    trained, rebuilt, lost = carry(build, train)
    assert repr(rebuilt.value) == repr(trained.value)
    assert not lost
    assert not hasattr(rebuilt, "deleted")


def test_objects_aliases_cycles_closures_and_generators():
    def build():
        model = nn.Module()
        model.state = SimpleNamespace(level=0, owner=model, first=lambda: 1, second=lambda: 2)
        model.hidden = [nn.Linear(2, 2)]
        model.generator = torch.Generator().manual_seed(0)
        model.register_buffer("count", count := torch.zeros(1))
        model.read = lambda: count.item()
        return model

    def train(model):
        model.state.level, model.state.first, model.alias = 3, model.state.second, model.hidden
        model.graph = model.hidden[0](torch.rand(2, generator=model.generator))
        model.hidden[0] = torch.compile(model.hidden[0], backend="eager")
        model.count += 5
        model.call = model.hidden[0]._orig_mod.forward

    trained, rebuilt, lost = carry(build, train)
    assert (rebuilt.state.level, rebuilt.state.owner, rebuilt.state.first()) == (3, rebuilt, 2)
    assert (rebuilt.read(), lost) == (5, set())
    assert rebuilt.alias is rebuilt.hidden
    assert torch.equal(rebuilt.call(trained.graph), trained.call(trained.graph))
    assert torch.equal(rebuilt.graph, trained.graph)
    assert torch.equal(rebuilt.generator.get_state(), trained.generator.get_state())


def test_modules_and_typed_values_first_made_in_training():
    x = torch.rand(3, 2)

    def train(model):
        model.average = nn.Sequential(nn.GRU(2, 2))
        model.register_buffer("cache", x, persistent=False)
        model.values = [np.float32(0.5), torch.bfloat16, x.device, F.normalize, x.shape, x.max(0)]
        model.values += [HTTPStatus.OK, Counter("aab"), defaultdict(list, a=[1]), PAIR(1, 2)]
        model.by_parameter = {p: p * 2 for p in model.parameters()}

    trained, rebuilt, lost = carry(nn.Module, train)
    assert torch.equal(rebuilt.average(x)[0], trained.average(x)[0])
    assert (repr(rebuilt.values), lost) == (repr(trained.values), set())
    assert rebuilt.state_dict().keys() == trained.state_dict().keys()
    assert all(torch.equal(rebuilt.by_parameter[p], p * 2) for p in rebuilt.parameters())


@pytest.mark.parametrize("log", [[0.5] * 10_001, [list(torch.rand(8000)) for _ in range(3)]])
def test_what_cannot_be_carried_is_left_as_built_and_named(log):
    def build():
        model = nn.Module()
        model.losses, model.replaced, model.kept = [], lambda: 1, lambda: 1
        model.meta, model.constant = torch.empty(5, device="meta"), tuple(range(20_000))
        return model

    def train(model):
        model.losses += log
        model.replaced, model.new, model.huge = lambda: 2, random.Random(), 10**5000

    _, rebuilt, lost = carry(build, train)
    assert (any(rebuilt.losses), rebuilt.replaced(), rebuilt.meta.is_meta) == (False, 1, True)
    assert lost == {"model.losses", "model.replaced", "model.new", "model.huge"}
