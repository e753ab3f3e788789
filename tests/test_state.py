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


def carry(trained, built):
    Checkpoint(Snapshot(trained).save()).load_into(built)
    return built


def tied():
    model = nn.Sequential(nn.Embedding(5, 3), nn.Linear(3, 5, bias=False))
    model[1].weight = model[0].weight
    model.register_buffer("kept", torch.rand(2, 4).T)
    model.register_buffer("cache", torch.rand(7), persistent=False)
    model.plain = torch.rand(11)
    return model


def test_tied_weights_count_once_and_stay_tied():
    trained = tied()
    assert Snapshot(trained).elements == 15 + 8 + 7 + 11
    assert count_model_state_elements(trained) == 15 + 8
    assert assert_model_state(trained, ModelSpec(1, 1, 23)) == 23
    with pytest.raises(ValueError, match="the cap is 22"):
        assert_model_state(trained, ModelSpec(1, 1, 22))
    rebuilt = carry(trained, tied())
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
    trained, x = build(), torch.randn(3, 4)
    trained(x)
    assert torch.equal(carry(trained, build()).eval()(x)[0], trained.eval()(x)[0])


def random_value(rng, depth):
    leaves = [None, True, rng.random(), float("inf"), 2**80, "téxt", torch.rand(rng.randint(0, 3))]
    leaves += [torch.rand(2).bfloat16(), torch.rand(2, dtype=torch.cfloat), np.arange(4)[::-2]]
    if depth == 0 or rng.random() < 0.3:
        return rng.choice(leaves)
    items = [random_value(rng, depth - 1) for _ in range(rng.randint(0, 3))]
    keyed = dict(zip(rng.sample(["a", 1, (2, "b"), None], 3), items, strict=False))
    return rng.choice([items, tuple(items), deque(items), keyed, {1, 2}])


@pytest.mark.parametrize("seed", range(100))
def test_any_nest_of_values_replaces_any_other(seed):
    rng = random.Random(seed)
    trained, built = nn.Module(), nn.Module()
    trained.value, built.value, built.deleted = random_value(rng, 3), random_value(rng, 3), 1
    expected = repr(trained.value)
    assert repr(carry(trained, built).value) == expected
    assert not hasattr(built, "deleted")


def test_objects_aliases_cycles_and_generators():
    pair = namedtuple("pair", "a b")

    def build():
        model = nn.Module()
        model.state = SimpleNamespace(level=0, owner=model, function=abs)
        model.hidden = [nn.Linear(2, 2)]
        model.pair, model.shape = pair(0, 0), torch.Size([1])
        model.generator = torch.Generator().manual_seed(0)
        return model

    trained = build()
    trained.state.level, trained.pair, trained.alias = 3, pair(1, 2), trained.hidden
    trained.graph = trained.hidden[0](torch.rand(2, generator=trained.generator))
    trained.optimizer = torch.optim.SGD([torch.zeros(1000)])
    rebuilt = carry(trained, build())
    assert vars(rebuilt.state) == {"level": 3, "owner": rebuilt, "function": abs}
    assert (rebuilt.pair.b, rebuilt.shape.numel()) == (2, 1)
    assert rebuilt.alias is rebuilt.hidden
    assert torch.equal(rebuilt.hidden[0].weight, trained.hidden[0].weight)
    assert torch.equal(rebuilt.graph, trained.graph)
    assert torch.equal(rebuilt.generator.get_state(), trained.generator.get_state())
    assert not hasattr(rebuilt, "optimizer")


def test_modules_and_typed_values_first_made_in_training():
    trained, x = nn.Module(), torch.rand(3, 2)
    trained.average = nn.Sequential(nn.GRU(2, 2))
    trained.register_buffer("cache", x, persistent=False)
    trained.values = [np.float32(0.5), torch.bfloat16, x.device, F.normalize, x.shape, x.max(0)]
    trained.values += [HTTPStatus.OK, Counter("aab"), defaultdict(list, a=[1])]
    trained.by_parameter = {p: p * 2 for p in trained.parameters()}
    rebuilt = carry(trained, nn.Module())
    assert torch.equal(rebuilt.average(x)[0], trained.average(x)[0])
    assert repr(rebuilt.values) == repr(trained.values)
    assert rebuilt.state_dict().keys() == trained.state_dict().keys()
    assert all(torch.equal(rebuilt.by_parameter[p], p * 2) for p in rebuilt.parameters())


@pytest.mark.parametrize("log", [[0.5] * 10_001, [list(torch.rand(8000)) for _ in range(3)]])
def test_what_cannot_be_carried_is_left_as_built_and_named(log):
    trained, built = nn.Module(), nn.Module()
    trained.losses, built.losses = log, []
    trained.same, built.same = (lambda: 1), (lambda: 2)
    trained.meta, built.meta = torch.empty(5, device="meta"), torch.empty(5, device="meta")
    trained.new = random.Random()
    data = Snapshot(trained).save()
    checkpoint = Checkpoint(data)
    checkpoint.load_into(built)
    assert len(data) < MAX_HEADER_BYTES
    assert (any(built.losses), built.same(), built.meta.is_meta) == (False, 2, True)
    assert set(checkpoint.lost) == {"model.losses", "model.new"}
