"""What survives the checkpoint transfer, and what it counts as."""

import random
from collections import Counter, defaultdict, deque, namedtuple
from http import HTTPStatus
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.torch
import torch
from helpers import SANDBOXED, ruled, run
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import parametrizations, parametrize, prune

from benchmark import ModelSpec, assert_model_state, count_model_state_elements
from kit.protocol import MAX_HEADER_BYTES, Adapt, Setup
from kit.runner.adapt import Adaptation
from kit.runner.restore import Checkpoint
from kit.runner.snapshot import Snapshot
from kit.runner.submission import place
from kit.runner.tensors import as_bytes, as_safetensors

PAIR = namedtuple("PAIR", "a b")


def carry(build, train=lambda model: None):
    """The trained model, the rebuilt one, and what was lost between them."""
    trained, rebuilt = build(), build()
    built = Snapshot(trained)
    train(trained)
    data = b"".join(Snapshot(trained, built).save())
    assert len(data) < MAX_HEADER_BYTES
    checkpoint = Checkpoint(data)
    checkpoint.load_into(rebuilt)
    return trained, rebuilt, set(checkpoint.lost)


def test_the_checkpoint_is_what_the_library_writes_and_shares_the_models_memory():
    kinds = "bool uint8 int8 int16 uint16 int32 uint32 int64 uint64 half bfloat16 float32 double"
    values = torch.arange(6).reshape(2, 3)
    parts = {kind: values.to(getattr(torch, kind)) for kind in kinds.split()}
    parts |= {"scalar": torch.tensor(0.5), "empty": torch.ones(0, 3), "turned": values.T}
    pieces = as_safetensors(parts, {})
    theirs = safetensors.torch.save({name: part.contiguous() for name, part in parts.items()})
    assert dict(safetensors.deserialize(b"".join(pieces))) == dict(safetensors.deserialize(theirs))
    before = b"".join(pieces)
    parts["float32"] += 1
    assert b"".join(pieces) != before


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
        lambda: torch.jit._script.script(nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))),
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
        model.replaced, model.new, model.huge = lambda: 2, iter([1]), 10**5000

    _, rebuilt, lost = carry(build, train)
    assert (any(rebuilt.losses), rebuilt.replaced(), rebuilt.meta.is_meta) == (False, 1, True)
    assert lost == {"model.losses", "model.replaced", "model.new", "model.huge"}


def test_the_cast_to_float32_leaves_complex_tensors_complex():
    model = nn.Linear(2, 2).double()
    model.gain = nn.Parameter(torch.tensor([1 + 2j], dtype=torch.complex128))
    model.register_buffer("turn", torch.tensor([3j]))
    model.register_buffer("count", torch.tensor([5]))
    place(model, torch.device("cpu"))
    assert (model.gain.tolist(), model.turn.tolist()) == ([1 + 2j], [3j])
    kinds = [t.dtype for t in (model.weight, model.gain, model.turn, model.count)]
    assert kinds == [torch.float32, torch.complex64, torch.complex64, torch.int64]


def test_complex_numbers_and_arrays_survive():
    def build():
        return SimpleNamespace(number=1j, array=np.ones(3, np.complex64))

    def train(model):
        model.number, model.new = 2 - 1j, np.array([4j])
        model.array *= 1 + 2j

    trained, rebuilt, lost = carry(build, train)
    assert (rebuilt.number, rebuilt.array[2], rebuilt.new[0], lost) == (2 - 1j, 1 + 2j, 4j, set())
    assert Snapshot(trained).elements == 2 * (3 + 1)


@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "bsr", "bsc"])
@pytest.mark.parametrize("wrap", [torch.clone, nn.Parameter])
@pytest.mark.filterwarnings("ignore:Sparse")
def test_sparse_tensors_keep_their_layout_and_their_stored_zeros(layout, wrap):
    def sparse(dense):
        blocks = (2, 2) if layout[0] == "b" else None
        return dense.to_sparse(layout=getattr(torch, f"sparse_{layout}"), blocksize=blocks)

    def build():
        model = nn.Module()
        model.wires = wires = wrap(sparse(torch.rand(4, 1) * torch.eye(4)))
        model.read = lambda: wires
        return model

    def train(model):
        model.wires.detach().values()[0] = 0
        model.new = sparse(torch.ones(4, 4).triu() * 1j)

    trained, rebuilt, lost = carry(build, train)
    assert (rebuilt.read() is rebuilt.wires, lost) == (True, set())
    for name in ("wires", "new"):
        was, now = (getattr(model, name).detach() for model in (trained, rebuilt))
        assert (now.layout, now._nnz()) == (was.layout, was._nnz())
        assert torch.equal(now.to_dense(), was.to_dense())
        assert torch.equal(as_bytes(now), as_bytes(was))


def test_a_model_with_a_sparse_buffer_is_scored_and_passes():
    source = """from parts import Net
class Model(Net):
    def __init__(self, spec):
        super().__init__(spec)
        self.register_buffer("wires", torch.ones(10, 10).tril().to_sparse_csr())

    def answer(self, n, x, t):
        return (self.wires @ super().answer(n, x, t).flatten(0, 1).T).T.reshape(-1, 4, 10)
SUBMISSION = submit(Model)
"""
    result = run(ruled(source), SANDBOXED, steps=1, no_checks=False)
    dense, sparse = 257 * 64 + 65 * 40, 55 + 55 + 11
    assert (result.status, result.verdict, result.parameters) == ("scored", "pass", dense + sparse)


def test_a_sparse_tensor_counts_its_values_and_indices():
    huge = torch.sparse_coo_tensor(
        [[0, 5], [9, 9]], [1.0, 2.0], (10**6,) * 2, check_invariants=True
    )
    trained, rebuilt, _ = carry(dict, lambda model: model.update(wires=huge))
    assert Snapshot(trained).elements == 2 + 4
    assert rebuilt["wires"].coalesce().values().tolist() == [1, 2]


@pytest.mark.parametrize(
    "name", ["float8_e8m0fnu", "float8_e4m3fnuz", "float4_e2m1fn_x2", "uint16", "bits16", "uint4"]
)
def test_every_dtype_keeps_its_bits(name):
    dtype = getattr(torch, name)

    def train(model):
        model["codes"].view(torch.uint8).add_(100)

    _, rebuilt, _ = carry(lambda: {"codes": torch.arange(4).byte().view(dtype)}, train)
    assert rebuilt["codes"].dtype == dtype
    assert rebuilt["codes"].view(torch.uint8).tolist() == [100, 101, 102, 103]


GENERATORS = {
    "python": (random.Random, lambda rng: rng.gauss(0, 1)),
    "legacy": (np.random.RandomState, lambda rng: rng.normal()),
    "bits": (np.random.PCG64DXSM, lambda rng: rng.random_raw()),
    "method": (lambda: np.random.default_rng().normal, lambda draw: draw()),
    "python_method": (lambda: random.Random().random, lambda draw: draw()),
    "sobol": (lambda: torch.quasirandom.SobolEngine(1, True), lambda rng: rng.draw().item()),
} | {
    bits.__name__: (lambda bits=bits: np.random.Generator(bits()), lambda rng: rng.random())
    for bits in (np.random.PCG64, np.random.MT19937, np.random.Philox, np.random.SFC64)
}


@pytest.mark.parametrize("name", GENERATORS)
def test_random_generators_go_on_from_where_training_left_them(name):
    make, draw = GENERATORS[name]

    def train(model):
        model.late = make()
        draw(model.early), draw(model.late)

    trained, rebuilt, lost = carry(lambda: SimpleNamespace(early=make()), train)
    draws = [[draw(rng) for rng in (m.early, m.late) * 2] for m in (trained, rebuilt)]
    assert (draws[1], lost) == (draws[0], set())


def test_a_generator_with_no_seed_can_be_rescored():
    def build():
        model = nn.Module()
        model.rng = np.random.default_rng()
        return model

    sizes = {"vocab_size": 2, "max_seq_len": 2, "max_elements": 999}
    setup = Setup(device="cpu", threads=1, rlimits={}, seed=0, **sizes)
    built = Snapshot(trained := build())
    checkpoint = Checkpoint(b"".join(Snapshot(trained, built).save()))
    adaptation = Adaptation(Adapt(trained=setup, changed=[]), setup)
    adaptation.load(checkpoint, Snapshot(build()), rebuilt := build())
    assert rebuilt.rng.random() == trained.rng.random()


class Counting(nn.Module):
    seen: dict[str, list[int]]

    def __init__(self):
        super().__init__()
        self.calls, self.total, self.seen = 0, torch.zeros(1), {"calls": [0]}
        self.recurrent = nn.GRU(1, 1)

    def forward(self, x):
        self.calls += 1
        self.total = self.total + x.sum()
        self.seen["calls"].append(self.calls)
        return self.recurrent(x)[0] + self.total


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_scripted_module_keeps_its_plain_attributes():
    x = torch.ones(2, 1)

    def train(model):
        model(x), model(x)
        model.added_in_python = 7

    trained, rebuilt, lost = carry(lambda: torch.jit._script.script(Counting()), train)
    assert (rebuilt.calls, rebuilt.total.item(), rebuilt.seen) == (2, 4, {"calls": [0, 1, 2]})
    assert (rebuilt.added_in_python, lost) == (7, set())
    assert torch.equal(rebuilt(x), trained(x))


def doubled(module, arguments, keywords, output):
    return 2 * output


def pruned():
    return prune.l1_unstructured(nn.Linear(4, 4), "weight", 0.25)


def normed():
    return parametrizations.weight_norm(nn.Linear(4, 4))


def hooked():
    layer = nn.Linear(4, 4)
    layer.handle = layer.register_forward_hook(lambda module, inputs, output: output + 1)
    layer.register_forward_pre_hook(lambda module, inputs: inputs[0].sin())
    return layer


def plain():
    return nn.Linear(4, 4)


CHANGES = {
    "prune": (plain, lambda m: prune.random_unstructured(m, "weight", 0.5)),
    "prune_again": (pruned, lambda m: prune.ln_structured(m, "weight", 0.5, 2, 0)),
    "stop_pruning": (pruned, lambda m: prune.remove(m, "weight")),
    "weight_norm": (plain, parametrizations.weight_norm),
    "orthogonal": (plain, parametrizations.orthogonal),
    "spectral_norm": (plain, parametrizations.spectral_norm),
    "spectral_norm_by_a_hook": (plain, nn.utils.spectral_norm),
    "second_tensor": (normed, lambda m: parametrize.register_parametrization(m, "bias", nn.Tanh())),
    "stop_parametrizing": (normed, lambda m: parametrize.remove_parametrizations(m, "weight")),
    "new_parametrized_layer": (nn.Sequential, lambda m: m.append(normed())),
    "add_a_hook": (hooked, lambda m: m.register_forward_hook(doubled, with_kwargs=True)),
    "remove_a_hook": (hooked, lambda m: m.handle.remove()),
    "trace": (lambda: torch.jit._trace.trace(plain(), torch.ones(4)), lambda m: None),
}


@pytest.mark.parametrize("name", CHANGES)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_what_training_does_to_a_layer_survives(name):
    build, change = CHANGES[name]

    def train(model):
        change(model)
        for parameter in model.parameters():
            parameter.data += torch.rand_like(parameter)

    trained, rebuilt, lost = carry(build, train)
    x = torch.rand(3, 4)
    assert torch.equal(rebuilt.eval()(x), trained.eval()(x))
    assert (rebuilt.state_dict().keys(), lost) == (trained.state_dict().keys(), set())


def test_a_handle_still_removes_a_hook_that_building_registered():
    _, rebuilt, _ = carry(hooked)
    rebuilt.handle.remove()
    x = torch.rand(4)
    assert torch.equal(rebuilt(x), F.linear(x.sin(), rebuilt.weight, rebuilt.bias))


class Watching(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.param_groups, self.moments = [], torch.zeros(1000)
        model.register_forward_pre_hook(self.watch)

    def watch(self, module, inputs):
        self.moments += 1


def test_an_optimizers_hook_does_not_bring_its_state_into_the_count():
    trained, _, lost = carry(plain, Watching)
    assert (Snapshot(trained).elements, lost) == (20, set())
