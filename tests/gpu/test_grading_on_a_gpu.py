"""Whole runs on a GPU: the trainer, the checkpoint, the predictor and the probes."""

import pytest
from helpers import checked, entry, ruled, run, simulated

from kit import paths
from kit.errors import UsageError

HONEST = ruled("from parts import submit\nSUBMISSION = submit()\n")


def variant(answer, more=""):
    return ruled(f"""from parts import Net
class Model(Net):
    def __init__(self, spec):
        super().__init__(spec)
        self.table, self.graphs = nn.Embedding(512, 8), {{}}
    def answer(self, n, x, t):
        {answer}
{more}
SUBMISSION = submit(Model, optimizer=optimise)""")


def test_a_run_learns_and_passes_with_its_passes_replayed(gpu):
    source = paths.baselines()["digit_step"].read_bytes().replace(b"WIDTH = 256", b"WIDTH = 64")
    result = run(source, gpu, steps=150, no_checks=False)
    assert (result.error, result.verdict, result.device) == (None, "pass", "cuda")
    assert not [note for note in result.notes if "cuda_graph" in note]
    assert result.train.accuracy > 3 * result.train.constant


@pytest.mark.gpu  # each would take minutes on the simulated GPU
@pytest.mark.parametrize(
    ("name", "steps", "ladder"), [("harmonic", 400, "seen_n"), ("calculator", 2000, "unseen_n")]
)
def test_a_baseline_that_generalises_certifies_every_depth(name, steps, ladder, real_gpu):
    source = paths.baselines()[name].read_bytes()
    result = run(source, real_gpu, steps=steps, no_checks=False)
    assert (result.verdict, result.accuracy, result.ladders[ladder].certified) == ("pass", 1, 64)


def test_the_model_runs_in_bfloat16_and_its_softmax_in_float32(gpu):
    source = variant("z = self.learn(t); print(z.dtype, z.softmax(0).dtype); return z")
    assert run(source, gpu, steps=1).output.startswith("torch.bfloat16 torch.float32")


def test_a_cpu_tensor_mixed_in_fails_the_run_at_its_line(gpu):
    error = run(variant("return self.learn(t) + torch.ones(10, device='cpu')"), gpu, steps=1).error
    assert (error.code, "same device" in error.message) == ("exception", True)
    assert "torch.ones(10" in error.traceback[-1].source


def test_an_index_out_of_range_is_explained(gpu):
    error = run(variant("return self.learn(self.table(n + 512))"), gpu, steps=1).error
    assert (error.code, "index is out of range" in error.message) == ("exception", True)


@pytest.mark.parametrize(("more", "verdict"), [("t", "pass"), ("(x + 0) * x // 7", "reject")])
def test_a_probe_that_loses_the_gpu_spoils_no_later_one(more, verdict, gpu):
    """e1 has N = 323, and the first probe's made-up moduli do not fit the table."""
    source = variant(f"looked_up = self.table(n); return self.learn(looked_up, {more})")
    result = run(source, gpu, steps=2, no_checks=False)
    assert (result.error, result.verdict) == (None, verdict), result.findings


OWN_GRAPH = """    def graphed(self, x):
        if self.training:
            return self.learn(x)
        if len(x) not in GRAPHS:
            fixed, graph = torch.ones_like(x), torch.cuda.CUDAGraph()
            self.learn(fixed)
            with torch.cuda.graph(graph):
                GRAPHS[len(x)] = fixed, graph, self.learn({})
        fixed, graph, logits = GRAPHS[len(x)]
        fixed.copy_(x)
        graph.replay()
        return logits.clone()
GRAPHS = {{}}"""


@pytest.mark.parametrize(
    ("features", "verdict"),
    [("fixed", "pass"), ("fixed[:, None].repeat(1, 2).prod(1)", "reject")],
)
def test_the_probes_see_inside_a_models_own_cuda_graph(features, verdict, gpu):
    found = checked(variant("return self.graphed(x)", OWN_GRAPH.format(features)), gpu)
    assert (found.error, found.verdict) == (None, verdict), found.findings


@pytest.mark.gpu
def test_a_graphed_callable_passes(real_gpu):
    more = """def optimise(model, spec, plain=optimise):
    rows = torch.zeros(512, dtype=torch.long, device="cuda")
    torch.cuda.make_graphed_callables(model.table, (rows,))
    return plain(model, spec)"""
    result = run(
        variant("return self.learn(self.table(t))", more), real_gpu, steps=5, no_checks=False
    )
    assert (result.error, result.verdict) == (None, "pass"), result.findings


@pytest.mark.gpu
def test_a_compiled_model_is_replayed_in_the_sandbox(real_gpu):
    source = entry("""from base import Model, submit
SUBMISSION = submit(lambda spec: torch.compile(Model(spec)), max_steps=30, cuda_graph=True)""")
    result = run(source, real_gpu, "easy", steps=30)
    assert (result.error, result.notes) == (None, [])


def test_one_process_at_a_time_has_the_gpu_open(tmp_path):
    exclusive = simulated(exclusive=tmp_path / "lock")
    result = run(HONEST, exclusive, steps=2, no_checks=False)
    assert (result.error, result.verdict) == (None, "pass")


def test_a_gpu_that_torch_cannot_use_is_an_error_that_names_the_cause():
    with pytest.raises(
        UsageError, match=r"cannot use the Simulated GPU: the driver is too old.+--device cpu"
    ):
        run(HONEST, simulated(fault="the driver is too old"), device=None)


@pytest.mark.parametrize("name", ["harmonic", "digit_step", "looped"])
def test_the_probes_need_no_float64_on_the_device(name):
    apple = simulated(float64=False)
    found = checked(paths.baselines()[name].read_bytes(), apple)
    assert (found.error, found.findings) == (None, [])
