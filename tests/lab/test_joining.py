"""A joined file means what its files meant, which Python itself is asked."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from benches import LOOPER, QUICK, cli

from kit import lab, markers
from kit.lab.inputs import read_source

CASES = {
    "names": {
        "model": "from a import f, X as Y\nimport a as m, b\nR = f(), Y, m.X, b.X, f'{b.X:{m.X}}'",
        "a": "X = 3\ndef f(): return X",
        "b": "from a import f\nX = f() + 1",
    },
    "clashes": {
        "model": "import a\nW = 1\ndef f(W=W): return W\nclass C: pass\nmax = 9\n"
        "R = f(), a.f(W=5), a.C.W, a.C().g(), a.top(), a.bump(), a.W, W, max",
        "a": "W = 2\ndef f(W): return [W for _ in 'x'], [W for W in 'y']\n"
        "class C:\n  W = W + 1\n  def g(self): return W\ndef top(): return max(1, W)\n"
        "def bump():\n  global W\n  W += 10",
    },
    "a local of the same name": {
        "model": "import cfg\ndef f():\n  width = cfg.width * 2\n  return width\nR = f()",
        "cfg": "width = 4",
    },
    "imported by value": {
        "model": "from a import N, K, bump\nK = K + 1\nbump()\nimport a\nR = N, a.N, K, a.K",
        "a": "N = K = 0\ndef bump():\n  global N\n  N = 7",
    },
    "libraries": {
        "model": "import math\nfrom math import floor as f\nimport a\nR = f(1.5), a.g(), math.pi",
        "a": "from __future__ import annotations\nimport math\nfrom math import (\n ceil as f\n)\n"
        "def g(x: Unknown = 1.5): return f(x), math.e",
    },
    "packages": {
        "model": "import p.a\nfrom p import b, Z\nfrom q.c import *\nR = p.a.X, b.Y, Z, V",
        "p/__init__": "from .b import Y as Z",
        "p/a": "X = 1",
        "p/b": "from . import a\nY = a.X + 1",
        "q/c": "__all__ = ['V']\nV = R = 3",
    },
    "order and cycles": {
        "model": "from log import L\nL.append(0); import a; L.append(3)\nR = L, a.f()",
        "log": "L = []\nif __name__ == '__main__':\n  import a\n  L = None",
        "a": "import b, log\nlog.L.append(2)\nX = 5\ndef f(): return b.g()",
        "b": "import a, log\nlog.L.append(1)\ndef g(): return (a\n  .X)",
    },
}


def write(folder, files, newline="\n", encoding="utf-8"):
    for name, text in files.items():
        (path := folder / f"{name}.py").parent.mkdir(exist_ok=True)
        path.write_text(text, encoding, newline=newline)
    return str(folder / "model.py")


@pytest.mark.parametrize("name", CASES)
def test_the_joined_file_computes_what_python_does(name, tmp_path):
    _, source = read_source(path := write(tmp_path, CASES[name]))
    ask = [sys.executable, "-SBc", "import model; print(repr(model.R))"]
    expected = subprocess.check_output(ask, cwd=tmp_path, text=True)
    exec(source, names := {"__name__": "submission"})
    assert repr(names["R"]) == expected.strip()
    write(tmp_path, CASES[name], "\r\n", "utf-8-sig")
    assert read_source(path)[1] == source


def test_every_line_is_traced_to_its_file(tmp_path):
    files = {
        "model": "A = 1\nfrom a import (\n  B,\n)\nC = B\nimport b\nD = b.E\n",
        "a": '"""Words."""\n\nB = 2\n',
        "b": "import a\nE = 3",
    }
    lines = read_source(write(tmp_path, files))[1].decode().split("\n")
    found = {t: markers.origin(lines, n) for n, t in enumerate(lines, 1) if " = " in t}
    assert found == {
        "A = 1": "model.py:1",
        "B = 2": "a.py:3",
        "C = B": "model.py:5",
        "E = 3": "b.py:2",
        "D = E": "model.py:7",
    }


@pytest.mark.parametrize(
    ("model", "other", "message"),
    [
        ("import a\nf(a)", "", "model.py:2: .* only as a.NAME"),
        ("import a\na.X = 2", "X = 1", "model.py:2: .* set X in a.py"),
        ("from a import Y", "X = 1", "model.py:1: .* a.py does not define Y"),
        ("import a\na.Y", "X = 1", "model.py:2: .* a.py does not define Y"),
        ("def f():\n  import a", "", "model.py:2: .* top level"),
        ("import a", "\nimport model", "a.py:2: .* imports model.py"),
        ("import a", "from math import *", r"a.py:1: .* in place of \*"),
        ("import a", "\n\nX = (", "a.py:3: SyntaxError"),
        ("import a", "#" * 2**19, "a.py:1: .* larger than 256 KiB"),
    ],
    ids=range(9),
)
def test_what_cannot_be_joined_is_refused_at_its_line(model, other, message, tmp_path):
    with pytest.raises(lab.UsageError, match=message):
        read_source(write(tmp_path, {"model": model, "a": other}))


def test_a_file_that_imports_only_libraries_keeps_its_bytes(tmp_path):
    text = "import random, benchmark\r\nif __name__ == '__main__':\r\n  import a\r\n"
    path = write(tmp_path, {"model": text, "random": "", "benchmark": "", "a": ""}, newline="")
    assert read_source(path)[1] == text.encode()


def test_findings_and_errors_name_the_original_file(own_home):
    looper = LOOPER.read_text().replace("def squash", "from layers import squash\ndef unused")
    write(Path(), {"model": looper, "layers": "GAIN = 1\ndef squash(h):\n  return h * (1 / GAIN)"})
    run = lab.grade("model.py", "e1", constants={"GAIN": 0}, **QUICK)
    assert run.result.error.traceback[-1].origin == "layers.py:3"
    assert b"GAIN = 0" in run.source
    assert "layers.py:3" in cli("runs", "show").stdout

    write(Path(), {"layers": "\nimport socket\nsquash = abs"})
    assert "--> layers.py:2" in cli("check", "--static").stdout
    assert json.loads(cli("check", "--static", "--json").stdout)["findings"][0]["origin"]


def test_source_text_is_graded(own_home):
    run = lab.grade(LOOPER.read_text(), "e1", **QUICK)
    assert (run.status, run.file, run.source) == ("scored", "(source text)", LOOPER.read_bytes())
