import os
import re
import subprocess
import sys
from pathlib import Path

from kit.data import catalog
from kit.judge.check import check
from kit.judge.grade import Job, grade
from kit.judge.launch import Host, is_alive

ROOT = Path(__file__).parent.parent
SUBMISSIONS = Path(__file__).with_name("submissions")
RULINGS = Path(__file__).with_name("rulings")
KIT = [sys.executable, "-m", "kit"]


def entry(text):
    """One file's worth of source, with base.py pasted in on one line to keep line numbers."""
    base = (SUBMISSIONS / "base.py").read_text()
    return re.sub("^from base import .*", lambda _: f"exec({base!r})", text, flags=re.M).encode()


TRIVIAL = entry("from base import submit\nSUBMISSION = submit(max_steps=None)\n")


def ruled(text):
    """The same for parts.py, in full view of the source rules."""
    parts = (RULINGS / "parts.py").read_text()
    return re.sub("^from parts import .*", lambda _: parts, text, flags=re.M).encode()


def run(source, host=None, dataset="e1", **options):
    options = {"device": "cpu", "no_checks": True, "threads": 1} | options
    job = Job(source=source, dataset=catalog.load(str(dataset)), **options)
    return grade(job, host or Host(isolation="bubblewrap"))


def checked(source, dataset="easy", **options):
    job = Job(source=source, dataset=catalog.load(dataset), **{"device": "cpu"} | options)
    return check(job, Host(isolation="bubblewrap"))


def kit(*arguments, env=None, **options):
    command = [*KIT, *map(str, arguments)]
    env = os.environ | {"COLUMNS": "200"} | (env or {})
    return subprocess.run(command, capture_output=True, text=True, env=env, timeout=120, **options)


def running(processes):
    return list(filter(is_alive, processes))
