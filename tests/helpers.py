import os
import re
import subprocess
import sys
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from forks import forking

from kit.data import catalog
from kit.judge.check import check
from kit.judge.gpu import Gpu
from kit.judge.grade import grade
from kit.judge.job import Job
from kit.judge.launch import Host, is_alive

ROOT = Path(__file__).parent.parent
SUBMISSIONS = Path(__file__).with_name("submissions")
RULINGS = Path(__file__).with_name("rulings")
CHECK_SEED = int(os.environ.get("CHECK_SEED", 0))  # for the probes' rows: set it to try others
KIT = [sys.executable, "-m", "kit"]
SANDBOXED = Host(isolation="bubblewrap")


@dataclass(frozen=True, kw_only=True)
class Forked(Host):
    """Quick, and unconfined: see forks.py."""

    isolation: str = "none"
    simulation: dict | None = None


FORKED = Forked()
SIMULATED = Forked(gpu=Gpu("Simulated GPU", "GPU-simulated", 0), simulation={})


def entry(text):
    """One file's worth of source, with base.py pasted in on one line to keep line numbers."""
    base = (SUBMISSIONS / "base.py").read_text()
    return re.sub("^from base import .*", lambda _: f"exec({base!r})", text, flags=re.M).encode()


TRIVIAL = entry("from base import submit\nSUBMISSION = submit(max_steps=None)\n")


def ruled(text):
    """The same for parts.py, in full view of the source rules."""
    parts = (RULINGS / "parts.py").read_text()
    return re.sub("^from parts import .*", lambda _: parts, text, flags=re.M).encode()


def job(source, dataset="e1", **options):
    options = {"device": "cpu", "no_checks": True, "threads": 1, "check_seed": CHECK_SEED} | options
    return Job(source=source, dataset=catalog.load(str(dataset)), **options)


def runners_of(host):
    return forking(host.simulation) if isinstance(host, Forked) else nullcontext()


def device_of(host):
    return "cuda" if host.gpu else "cpu"


def run(source, host=SANDBOXED, dataset="e1", **options):
    with runners_of(host):
        return grade(job(source, dataset, **{"device": device_of(host)} | options), host)


def checked(source, host=SANDBOXED, dataset="easy", **options):
    with runners_of(host):
        return check(job(source, dataset, no_checks=False, device=device_of(host), **options), host)


def kit(*arguments, env=None, **options):
    command = [*KIT, *map(str, arguments)]
    env = os.environ | {"COLUMNS": "200"} | (env or {})
    return subprocess.run(command, capture_output=True, text=True, env=env, timeout=120, **options)


def running(processes):
    return list(filter(is_alive, processes))
