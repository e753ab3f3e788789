import errno
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import seccompy

from kit.data import catalog
from kit.judge.check import check
from kit.judge.gpu import Gpu
from kit.judge.grade import grade
from kit.judge.job import Job
from kit.judge.launch import Host
from kit.sandbox.processes import is_alive

ROOT = Path(__file__).parent.parent
SUBMISSIONS = Path(__file__).with_name("submissions")
RULINGS = Path(__file__).with_name("rulings")
CHECK_SEED = int(os.environ.get("CHECK_SEED", 0))  # for the probes' rows: set it to try others
KIT = [sys.executable, "-m", "kit"]
SANDBOXED = Host(isolation="bubblewrap")


def simulated(**settings):
    """A host whose runners have a simulated GPU: see `simulator.install`. It is unconfined, since
    no sandbox can read the simulator."""
    program = str(ROOT / "tests/simulator"), json.dumps(settings, default=str)
    return Host(isolation="none", gpu=Gpu("Simulated GPU", "GPU-simulated", 0), program=program)


SIMULATED = simulated()


def entry(text):
    """One file's worth of source, with base.py pasted in on one line to keep line numbers."""
    base = (SUBMISSIONS / "base.py").read_text()
    return re.sub("^from base import .*", lambda _: f"exec({base!r})", text, flags=re.M).encode()


TRIVIAL = entry("from base import submit\nSUBMISSION = submit(max_steps=None)\n")


def ruled(text):
    """The same for parts.py, in full view of the source rules."""
    parts = (RULINGS / "parts.py").read_text()
    return re.sub("^from parts import .*", lambda _: parts, text, flags=re.M).encode()


def old_source(path):
    """Reads a model that an earlier release ran. torch 2.16 has only a private name for a call."""
    return path.read_bytes().replace(b"torch.jit.script", b"torch.jit._script.script")


def job(source, dataset="e1", **options):
    options = {"device": "cpu", "no_checks": True, "threads": 1, "check_seed": CHECK_SEED} | options
    return Job(source=source, dataset=catalog.load(str(dataset)), **options)


def device_of(host):
    return "cuda" if host.gpu else "cpu"


def run(source, host=SANDBOXED, dataset="e1", **options):
    return grade(job(source, dataset, **{"device": device_of(host)} | options), host)


def checked(source, host=SANDBOXED, dataset="easy", **options):
    return check(job(source, dataset, no_checks=False, device=device_of(host), **options), host)


def kit(*arguments, env=None, **options):
    command = [*KIT, *map(str, arguments)]
    env = os.environ | {"COLUMNS": "200"} | (env or {})
    return subprocess.run(command, capture_output=True, text=True, env=env, timeout=120, **options)


def denying(*features):
    """Returns a `preexec_fn` that takes "namespaces" or "landlock" from one process tree, as a
    container's own filter does."""
    rules = seccompy.Filter()
    if "namespaces" in features:
        new_user = 0x10000000
        rules.errno("clone", errno.EPERM, args=[(0, seccompy.CmpOp.MASKED_EQ, new_user, new_user)])
        rules.errno("clone3", errno.ENOSYS)
        rules.errno("unshare", errno.EPERM)
    if "landlock" in features:
        rules.errno("landlock_create_ruleset", errno.ENOSYS)
    assert seccompy.supported()  # loads the C library before the fork
    return rules.load


def running(processes):
    return list(filter(is_alive, processes))
