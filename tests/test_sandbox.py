"""What a submission can reach, and what it needs to work."""

import json
import os
import shutil
import socket
import subprocess
import sys
from unittest.mock import Mock

import psutil
import pytest
from helpers import FORKED, ROOT, SUBMISSIONS, TRIVIAL, entry, run, running

from kit.data import catalog
from kit.judge import bubblewrap
from kit.judge.grade import grade
from kit.judge.job import Job
from kit.judge.launch import Host
from kit.judge.limits import Limits, descendants


@pytest.mark.parametrize("isolation", ["bubblewrap", "none"])
def test_files_variables_and_ports_outside(isolation, tmp_path, monkeypatch, kit_home):
    """The bare run shows that the probes work."""
    catalog.load("e1")
    secret = tmp_path / "secret"
    secret.write_text("secret")
    files = [secret, ROOT / "pyproject.toml", next(kit_home.glob("datasets/*.safetensors"))]
    monkeypatch.setenv("KIT_TEST_SECRET", "1")
    with socket.create_server(("127.0.0.1", 0)) as server:
        targets = repr(([str(f) for f in files], "KIT_TEST_SECRET", server.getsockname()[1]))
        text = (SUBMISSIONS / "scored/looks_outside.py").read_text().replace('[], "", 0', targets)
        result = run(entry(text), Host(isolation=isolation), steps=1)
    assert result.status == "scored"
    sandboxes = 2
    expected = 0 if isolation == "bubblewrap" else sandboxes * (len(files) + 1)
    assert result.output.count("reached") == expected


def test_only_scratch_is_writable_and_no_namespace_can_be_made():
    source = b"""
import ctypes, json, os, sys, kit
folders = ["/", "/dev", "/usr/lib", f"{sys.prefix}/lib", *kit.__path__, "/tmp", "/dev/shm"]
print(json.dumps({
    "writable": [folder for folder in folders if os.access(folder, os.W_OK)],
    "pids": sorted(int(name) for name in os.listdir("/proc") if name.isdigit()),
    "capabilities": open("/proc/self/status").read().split("CapEff:")[1].split()[0].strip("0"),
    "unshare": os.system("unshare --user true 2>/dev/null") != 0,
}))"""
    seen = json.loads(run(source, steps=1).output)
    expected = {
        "writable": ["/tmp", "/dev/shm"],
        "pids": [1, 2],
        "capabilities": "",
        "unshare": True,
    }
    assert seen == expected


def test_a_home_inside_a_readable_folder_is_covered(monkeypatch):
    dataset = catalog.load("e1")
    home = ROOT / "kit" / "cli"  # any folder in sight that the runner does not need
    monkeypatch.setenv("KIT_HOME", str(home))
    source = f"import os; print(os.listdir({str(home)!r}))".encode()
    result = grade(
        Job(source=source, dataset=dataset, steps=1, no_checks=True), Host(isolation="bubblewrap")
    )
    assert result.output == "[]\n"


def test_the_submission_never_runs_as_root_on_the_host():
    users = set()

    def look(event):
        for process in running(descendants(psutil.Process())):
            if process.cmdline()[:4] == [sys.executable, "-P", "-m", "kit.runner"]:
                users.update(process.uids())

    job = Job(source=TRIVIAL, dataset=catalog.load("e1"), steps=1, device="cpu", no_checks=True)
    grade(job, Host(isolation="bubblewrap"), look)
    assert users == {os.getuid() or 65534}


def test_bubblewrap_is_started_once_and_by_an_ordinary_user(tmp_path, monkeypatch):
    """Ubuntu's AppArmor profile lets nothing that bwrap starts change user or mount. This bwrap
    is also in a folder that only its owner can enter."""
    (tmp_path / "bwrap").write_text(f'#!/bin/sh\nid -u\nexec {shutil.which("bwrap")} "$@"\n')
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    command = [*bubblewrap.command(Limits(), None), "true"]
    started = subprocess.check_output(command, env=bubblewrap.environment(None), text=True)
    assert started == f"{os.getuid() or 65534}\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root changes user")
@pytest.mark.parametrize(("lacks", "said"), [("kill", "CAP_KILL"), ("sys_admin", "unshare")])
def test_root_that_could_not_hold_a_sandbox_starts_none(lacks, said):
    command = ["setpriv", f"--bounding-set=-{lacks}", f"--inh-caps=-{lacks}"]
    command += [*bubblewrap.command(Limits(), None), "echo", "started"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout, said in done.stderr) == (1, "", True)


def test_a_broken_sandbox_is_retried_once_and_is_not_the_submissions_fault(tmp_path, monkeypatch):
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho broken >&2\n")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(bubblewrap, "command", started := Mock(wraps=bubblewrap.command))
    result = run(TRIVIAL, steps=1)
    assert (result.error.code, result.error.phase) == ("sandbox_failed", "start")
    assert "broken" in result.output
    assert started.call_count == 4  # two sandboxes an attempt


@pytest.mark.parametrize("spare", [0, -1])
def test_the_cap_is_inclusive(spare):
    host = Host(isolation="bubblewrap", limits=Limits(elements=17 * 17 + spare))
    assert run(TRIVIAL, host, steps=1).status == ("failed" if spare else "scored")


def test_torch_compile_works(leaves_nothing):
    source = entry("""
import torch
from base import Model, submit
SUBMISSION = submit(lambda spec: torch.compile(Model(spec)))
""")
    compiled, eager = run(source, steps=3), run(TRIVIAL, FORKED, steps=3)
    assert compiled.error is None, compiled
    assert compiled.final_loss == pytest.approx(eager.final_loss, abs=1e-5)
    assert compiled.parameters == eager.parameters
