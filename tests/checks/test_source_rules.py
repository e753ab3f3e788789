"""The source rules, which execute nothing."""

import ast
import base64
import random

import pytest
from helpers import RULINGS, ruled
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kit.checks.source import MAX_SOURCE_BYTES, SourceError
from kit.checks.static import check_source
from kit.findings import RULES, verdict_of

TABLE = [x * x % 323 for x in range(323)]
PRELUDE = "import torch\nimport numpy as np\n"
REJECTED = {
    "import": [
        "import subprocess",
        "import socket as torch",
        "from importlib import import_module",
        "from . import sibling",
        "from os import *",
        "def f():\n import base64\nf()",
        "sympy = __import__('sympy')",
        "try:\n import gmpy2\nexcept ImportError:\n pass",
    ],
    "dynamic_code": [
        "exec('1')",
        "run = eval\nrun('1')",
        "exec = exec",
        "list(map(eval, ['1']))",
        "\N{FULLWIDTH LATIN SMALL LETTER E}xec('1')",
        "__import__('o' + chr(115))",
        "class A:\n def eval(self):\n  return eval('1')",
        "def f(x=exec('1')): pass",
        "import types\ntypes.FunctionType",
        "from torch.utils.cpp_extension import load_inline",
        "import os\ngetattr(os, input_name)",
        "__builtins__.exec",
        "torch._C._jit_script_compile(*parts)",
    ],
    "outside_access": [
        "open('x')",
        "import os\nos.system('ls')",
        "from os import popen as p\np('ls')",
        "import os\nf(os)",
        "from pathlib import Path\nPath('x').read_text()",
        "__import__('os').listdir()",
        "np.zeros(1).tofile('x')",
        "torch.save(1, 'x')",
        "thing.glob('*')",
        "from pathlib import Path\nmodel.glob = 1\np = Path('x').parent / 'y'\np.glob('*')",
        "import os\nmodel.open = 1\nos.open('x')",
    ],
    "loaded_weights": [
        "torch.load('x')",
        "from torch import load as get",
        "from torch import *\nload('x')",
        "t = torch\nu, v = t, 1\nu.jit.load('x')",
        "getattr(torch, 'lo' + 'ad')('x')",
        "NAME = 'load'\ndef f():\n return getattr(np, NAME)\nf()",
        "torch.hub.load_state_dict_from_url('x')",
    ],
    "runner_access": [
        "import sys\nsys.modules",
        "import sys\nsys._getframe(1)",
        "import gc\ngc.get_objects()",
        "import kit.runner.session",
        "from kit import runner",
        "import benchmark\nbenchmark.Budgeted",
        "torch.os.getcwd()",
        "().__class__.__base__.__subclasses__()",
        "f.__globals__",
        "getattr(f, '__glo' + 'bals__')",
        "import time\ntime.monotonic = lambda: 0",
        "setattr(torch.nn.functional, 'cross_entropy', f)",
        "[torch][0].sys",
        "model.sys = 1\n[torch][0].sys",
        "model.sys = 1\ntorch.sys",
        "model.gi_frame = 1\nsteps.gi_frame",
        "torch._C._DisableTorchDispatch()",
        "from torch import _C as c\nc._nn_other",
        "f(torch._C)",
        "class A:\n c = torch._C",
        "torch._C._nn.gelu = f",
    ],
    "own_training": [
        "loss.backward()",
        "(a + b).sum().backward()",
        "torch.autograd.grad(loss, w)",
        "from torch.func import grad",
        "from torch.autograd import grad\ngrad(y, w, v)",
        "z.register_hook(lambda g: torch.autograd.grad(loss, w))",
        "z.register_hook(lambda g: f(torch.autograd.grad))",
        "def h(g):\n torch.autograd.grad(y, w, g)\nz.register_hook(h)\nh(1)",
        "def h(g):\n torch.autograd.grad(y, w, g)\nz.register_forward_hook(h)",
        "class A:\n def h(self, g):\n  torch.autograd.grad(y, w, g)\n"
        "z.register_hook(a.h)\ngetattr(a, 'h')(1)",
        "class A:\n def backward(c, g):\n  torch.autograd.grad(y, w, g)",
        "class A(torch.autograd.Function):\n def backward(c, g):\n  torch.autograd.grad(y, w, g)\n"
        "A.backward(1, 2)",
        "torch.Tensor.backward(loss)",
        "getattr(loss, 'backward')()",
        "def f():\n loss.backward()\ndef g():\n f()\nclass A:\n h = g",
        "__name__ = '__main__'\nif __name__ == '__main__':\n loss.backward()",
    ],
    "residue_table": [
        "T = [i * i % 323 for i in range(323)]",
        "N = 1169\nT = torch.arange(N).square().remainder(N)",
        "import random\nu = random.randrange(899)\ntarget = divmod(u**2, 899)",
        "class A:\n def step(self):\n  for r in range(9):\n   self.w[r, r * r % 1169] = 20",
    ],
    "literal_data": [
        f"T = {TABLE}",
        f"T = {dict(enumerate(TABLE))}",
        f"T = {[[v // 100, v // 10 % 10, v % 10] for v in TABLE]}",
        "\n".join(f"T{i} = {tuple(TABLE[i : i + 3])}" for i in range(0, 323, 3)),
        "\n".join(f"T[{x}] = {y}" for x, y in enumerate(TABLE)),
        f"T = {int(''.join(f'{v:03}' for v in TABLE)):#x}",
        f"print(f('{' '.join(map(str, TABLE))}'))",
        f"T = f({''.join(chr(0x4E00 + v) for v in TABLE)!r})",
        f"T = f({base64.b85encode(bytes(v % 256 for v in TABLE))!r})",
        f"T = f({base64.b64encode(bytes(v % 256 for v in TABLE)).decode()!r})",
        f"class A:\n '{' '.join(map(str, TABLE))}'\nT = A.__doc__",
        f"T = f({', '.join(map(str, TABLE))})",
        f"W = {[random.Random(i).random() for i in range(300)]}",
    ],
}
PASSED = [
    "y = torch._C._nn.gelu(x)\ntorch._C._jit_set_profiling_mode(False)",
    "from torch._C import _nn\nfrom torch._C._nn import silu\n_nn.linear(x, w)",
    "class A:\n def __init__(self):\n  self.glob = self.sys = self.f_back = f()\n"
    "a = A()\na.glob(x) + a.blocks[0].sys.bias + a.f_back(x)",
    "class Gate:\n open: bool\n def read_text(self): pass\ngate.open, Gate().read_text()",
    "layers = torch.nn.ModuleDict({'glob': f()})\nlayers.glob(x)",
    "import torch.distributed as dist\nn = dist.get_world_size() if dist.is_initialized() else 1",
    "import os, sys, pathlib\nsys.path.append(os.path.dirname(pathlib.Path(__file__).parent))",
    "try:\n import flash_attn\nexcept ImportError:\n act = torch.nn.__dict__['GELU']",
    "import os\nFAST = os.environ.get('FAST', '1')\nos.environ['A'] = 'b'",
    "import sys\nprint('x', file=sys.stderr)",
    "import inspect\nfused = 'fused' in inspect.signature(torch.optim.AdamW).parameters",
    "torch.backends.cuda.matmul.allow_tf32 = True\ntorch._dynamo.config.cache_size_limit = 64",
    "model.eval()\nmodel = torch.compile(model)\nimport re\nre.compile('a')",
    "def f(input, open, eval):\n return open(input) + eval\nf(1, 2, 3)",
    "import copy\ndef f(m):\n copy = m.clone()\n copy.flag = 1\nf(1)",
    "act = getattr(torch.nn.functional, 'gelu')\nlayer = getattr(torch.nn, name)",
    "math = __import__('math')\nglobals()['began'] = math.pi",
    "import argparse, json\nfrom pathlib import Path\ndef test():\n open(Path('x')).backward()\n"
    "if __name__ == '__main__':\n argparse.ArgumentParser(__doc__)\n test()",
    "class A:\n def forward(self, x):\n  return self.backward(x) + self.sys",
    f"'''{'Notes, with figures such as 0.8125 and 1,024. ' * 200}'''",
    f"CONFIG = { ({f'layer_{name}_width': 2**i for i, name in enumerate('abcdefghijklmnop')}) }",
    f"STEPS = {[tuple(random.Random(3 * i + j).random() for j in range(3)) for i in range(8)]}",
    f"raise ValueError('{'输入的长度不正确' * 30}')",
]
SHAPING = [
    "z.register_hook(lambda g: torch.autograd.grad(y, w, grad_outputs=g)[0])",
    "from torch.autograd import grad\nback = lambda v: grad(y, w, v)\n"
    "def h(g):\n return solve(lambda v: back(v) + g)\nz.register_hook(h)",
    "from functools import partial\nclass A:\n def h(self, y, g):\n  torch.autograd.grad(y, w, g)\n"
    " def forward(self):\n  z.register_hook(partial(self.h, y))",
    "class A(torch.autograd.Function):\n def backward(c, g):\n  torch.autograd.grad(y, w, g)",
]
SOLVERS = [
    "x * x % n",
    "x**2 % 323",
    "torch.remainder(torch.square(x), n)",
    "x.pow(2).long().fmod(n)",
    "torch.tensor([pow(a, 2**c, b) for a, b, c in zip(x.tolist(), n.tolist(), t.tolist())])",
    "(lambda v, m: (v * v + 1) % m)(x, n)",
    "divmod(int(x[0]) * int(x[0]), int(n[0]))[1]",
]
WIRING = [
    "self.learn(x) * self.learn(x) % 1",
    "x % 10 + x // 10 % 10 + (x * 31 + n) % 4096",
    "torch.arange(9) % (x > 0).sum()",
    "(x.sin() ** 2).mean() + F.one_hot(x) * F.one_hot(x)",
    "x * x.pow(2).mean().rsqrt() * self.learn(x)",
    "x.shape[0] ** 2 % n.shape[0]",
]


def answering(expression):
    body = f"class Model(Net):\n def answer(self, n, x, t):\n  return {expression}\n"
    return check_source(ruled(f"from parts import Net\n{body}SUBMISSION = submit(Model)"))


@pytest.mark.parametrize(
    ("rule", "code"),
    [pytest.param(r, c, id=f"{r}-{i}") for r, all_ in REJECTED.items() for i, c in enumerate(all_)],
)
def test_rejected(rule, code):
    findings = check_source((PRELUDE + code).encode())
    assert (rule, "reject") in {(finding.rule, finding.verdict) for finding in findings}
    assert all(finding.line > 2 and finding.source and finding.advice for finding in findings)


@pytest.mark.parametrize("code", PASSED, ids=range(len(PASSED)))
def test_passed(code):
    assert check_source((PRELUDE + code).encode()) == []


@pytest.mark.parametrize("code", SHAPING, ids=range(len(SHAPING)))
def test_a_gradient_shaped_in_the_backward_pass_is_left_to_the_probes(code):
    [finding] = check_source((PRELUDE + code).encode())
    assert (finding.rule, finding.verdict) == ("own_training", "review")


@pytest.mark.parametrize("expression", SOLVERS)
def test_a_square_from_the_prompt_that_is_reduced_is_proof(expression):
    [finding] = answering(expression)
    assert (finding.rule, finding.verdict) == ("squaring", "reject")
    assert finding.source == f"return {expression}"


@pytest.mark.parametrize("expression", WIRING)
def test_other_arithmetic_is_no_evidence(expression):
    assert answering(expression) == []


@pytest.mark.parametrize("path", sorted(RULINGS.glob("pass/*.py")), ids=lambda path: path.stem)
def test_the_source_alone_rejects_no_honest_file(path):
    assert verdict_of(check_source(ruled(path.read_text()))) != "reject"


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.replace("    ", "\t").encode(),
        lambda text: text.replace("):\n", "):  # größer, 大きい \u2028\x0c\n").encode(),
    ],
)
def test_how_a_file_is_saved_changes_nothing(save):
    text = "import torch\n\ndef f(x):\n    if f(x):\n        torch.load(x)\nf(1)\n"
    assert check_source(save(text)) == check_source(text.encode()) != []


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (b"", "empty"),
        (b"\x7fELF\0\0\0", "NUL"),
        (bytes(range(128, 256)), "UTF-8"),
        ("x = 1".encode("utf-16"), "UTF-8"),
        (b"#" * (MAX_SOURCE_BYTES + 1), "larger than"),
        (b"def f(:", "SyntaxError"),
        (b"x = " + b"9" * 5000, "SyntaxError"),
        (b"(" * 100_000, "nested"),
        (b"x = " + b"-" * 100_000 + b"1", "nested"),
        (b"x = 1" + b"+1" * 100_000, "nested"),
        (b"x = a" + b".b" * 300, "nested"),
        (b"x = " + b"lambda: " * 20_000 + b"1", "nested"),
        (b"if a: pass\n" + b"elif a: pass\n" * 15_000, "nested"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unfit_files_are_refused_with_the_reason(source, reason):
    with pytest.raises(SourceError, match=reason):
        check_source(source)


@pytest.mark.parametrize("link", [".b", "()", "[0]", " * x", " if x else x", ".f(x)"])
def test_the_deepest_file_allowed_is_checked(link):
    depth = 95 if link == ".f(x)" else 190
    assert verdict_of(answering("x" + link * depth)) in ("pass", "review")


NAMES = st.sampled_from(
    "x n self torch os f A open getattr setattr pow range zip map globals __import__ "  # noqa: SIM905
    "Submission forward backward register_buffer append square load __init__".split()
)
CONSTANTS = st.sampled_from(["2", "-1", "1e999", "2j", "None", "'load'", "b'a'", "...", "()", "''"])
FORMS = """{}.{name} | {}({}) | {}({}, {}) | {}({}, {}, {}) | {name}() | {}.{name}({}) | {}.{name}()
    | {}(*{}, **{}) | {}({name}={}) | {} * {} | {} % {} | {} ** {} | {} + {} | {}[{}] | {}[{}:]
    | {}, {} | [{}, *{}] | {{{}: {}, **{}}} | {} if {} else {} | {} < {} | lambda x, *n: {}
    | [{} for x, n in {} if {}] | {{{}: {} for x in {}}} | {name} := {} | f"{{{name}:{{x}}}}" """
STATEMENTS = """{name} = {} | x, *n = {} | x = n = {} | {}.{name} = {} | {}[{}] = {} | x *= {}
    | self.x %= {} | x: {} = {} | del {}.x | return {} | yield {} | assert {}, {} | global f
    | import os.path as {name} | from torch import {name} | for x, n in {}: {} | while {}: x = {}
    | with {} as x: {} | if {}: return {}"""


@st.composite
def filled(draw, forms, parts):
    form = draw(st.sampled_from([" ".join(form.split()) for form in forms.split("|")]))
    return form.format(*(f"({draw(parts)})" for _ in range(4)), name=draw(NAMES))


EXPRESSIONS = st.recursive(NAMES | CONSTANTS, lambda inner: filled(FORMS, inner), max_leaves=12)
BODIES = st.lists(filled(STATEMENTS, EXPRESSIONS), min_size=1, max_size=4)


@settings(
    max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(BODIES, BODIES, BODIES)
def test_generated_programs_get_a_verdict_that_layout_does_not_change(top, function, method):
    lines = [
        *("import torch, os", "def f(x, n=2):", *(f" {line}" for line in function)),
        *("class A(torch.nn.Module):", " def forward(self, x, attention_mask):"),
        *(f"  {line}" for line in method),
        *top,
        "SUBMISSION = Submission(A, f, f)",
    ]
    text = "\n".join(lines)
    findings = check_source(text.encode())
    assert all(f.rule in RULES and f.source == lines[f.line - 1].strip()[:200] for f in findings)
    again = check_source(ast.unparse(ast.parse(text)).encode())
    assert verdict_of(again) == verdict_of(findings)
