"""What is particular to the bubblewrap back end."""

import json
import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from unittest.mock import Mock

import psutil
import pytest
from helpers import SANDBOXED, TRIVIAL, job, run, running

from kit.judge import launch
from kit.judge.grade import grade
from kit.sandbox import bubblewrap, view
from kit.sandbox.processes import descendants


def sandboxed(*command):
    return [*bubblewrap.command(view.find(), 2**20), *command]


def test_a_runner_sees_only_its_fork_server_and_can_write_to_nothing_that_lasts():
    source = b"""
import json, os
files = (f"{top}/{name}" for top, _, names in os.walk("/proc/sys") for name in names)
print(json.dumps({
    "others": [n for n in os.listdir("/proc") if n.isdigit() and int(n) != os.getpid()],
    "settings": [file for file in files if os.access(file, os.W_OK)],
}))"""
    assert json.loads(run(source, steps=1).output) == {"others": ["1"], "settings": []}


def test_the_folders_that_lead_to_a_python_under_tmp_cannot_be_changed(monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp") as top:
        os.makedirs(packages := f"{top}/venv/site-packages")  # noqa: PTH103
        monkeypatch.syspath_prepend(packages)
        script = f"mv {top} /tmp/a; mv {top}/venv {top}/b; touch {top}/c; find /tmp -mindepth 1"
        found = subprocess.run(sandboxed("sh", "-c", script), capture_output=True, text=True).stdout
    assert {top, f"{top}/venv", packages} == {f for f in found.split() if f.startswith(top)}


def test_the_submission_never_runs_as_root_on_the_host():
    users = set()

    def look(event):
        for process in running(descendants(psutil.Process())):
            with suppress(psutil.NoSuchProcess):
                if "bwrap" in [parent.name() for parent in process.parents()]:
                    users.update(process.uids())

    grade(job(TRIVIAL, steps=1), SANDBOXED, look)
    assert users == {os.getuid() or 65534}


def test_bubblewrap_is_started_once_and_by_an_ordinary_user(tmp_path, monkeypatch):
    """Ubuntu's AppArmor profile lets nothing that bwrap starts change user or mount. This bwrap
    is also in a folder that only its owner can enter."""
    (tmp_path / "bwrap").write_text(f'#!/bin/sh\nid -u\nexec {shutil.which("bwrap")} "$@"\n')
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    started = subprocess.check_output(sandboxed("true"), env=view.find().variables, text=True)
    assert started == f"{os.getuid() or 65534}\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root changes user")
@pytest.mark.parametrize(("lacks", "said"), [("kill", "CAP_KILL"), ("sys_admin", "unshare")])
def test_root_that_could_not_hold_a_sandbox_starts_none(lacks, said):
    command = ["setpriv", f"--bounding-set=-{lacks}", f"--inh-caps=-{lacks}"]
    command += sandboxed("echo", "started")
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout, said in done.stderr) == (1, "", True)


def test_a_broken_sandbox_is_retried_once_and_is_not_the_submissions_fault(tmp_path, monkeypatch):
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho broken >&2\n")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(bubblewrap, "command", started := Mock(wraps=bubblewrap.command))
    monkeypatch.setattr(launch, "_idle", [])
    result = run(TRIVIAL, steps=1)
    assert (result.error.code, result.error.phase) == ("sandbox_failed", "start")
    assert "broken" in result.output
    assert started.call_count == 2
