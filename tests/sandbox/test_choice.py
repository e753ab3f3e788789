"""Which back end a machine gets, and that a file runs unconfined only with consent."""

import errno
import json
import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import seccompy
from helpers import KIT, ROOT, TRIVIAL, denying, kit

from kit import lab, paths
from kit.data import catalog
from kit.lab import consent, inputs
from kit.sandbox import as_nobody, bubblewrap, landlock, selftest, view

QUICK = "--steps", "1", "--dataset", "e1", "--no-checks", "--threads", "1", "--json"
NO_SANDBOX = denying("namespaces", "landlock")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "model.py").write_bytes(TRIVIAL)
    recipe = catalog.bundled()["e1"].read_text()
    (tmp_path / "secret.toml").write_text(recipe.replace('tier = "easy"', 'tier = "hard"'))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KIT_HOME", str(tmp_path / "home"))
    return tmp_path


@pytest.fixture
def no_backend(folder, monkeypatch):
    monkeypatch.setattr(selftest, "_passed", set())
    for backend in (bubblewrap, landlock):
        monkeypatch.setattr(backend, "missing", lambda: "It is missing.")


def test_without_user_namespaces_hard_is_graded_under_landlock(folder):
    arguments = [word.replace("e1", "secret.toml") for word in QUICK]
    done = kit("grade", *arguments, preexec_fn=denying("namespaces"))
    result = json.loads(done.stdout)
    assert (result["status"], result["isolation"]) == ("scored", "landlock"), done.stderr


def test_a_kernel_that_only_claims_to_confine_is_not_trusted(tmp_path, monkeypatch):
    monkeypatch.setattr(selftest, "_passed", set())
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    # As if Landlock let the test's file be read.
    monkeypatch.setattr(view, "_SYSTEM", [*view._SYSTEM, str(tmp_path)])
    assert "a file could read a file" in selftest.obstacle("landlock")


def test_a_container_that_refuses_landlock_is_told_so():
    rules = seccompy.Filter()
    rules.errno("landlock_create_ruleset", errno.EPERM)
    code = "from kit.sandbox import selftest; print(selftest.obstacle('landlock'))"
    said = subprocess.check_output([sys.executable, "-c", code], preexec_fn=rules.load, text=True)
    assert "filter refuses Landlock" in said


def test_under_landlock_root_reads_a_gpus_description_but_no_devices_memory(tmp_path):
    for name, vendor in (("gpu", "0x10de"), ("disk", "0x8086")):
        (device := tmp_path / "bus/pci/devices" / name).mkdir(parents=True)
        for file, mode in (("vendor", 0o444), ("numa_node", 0o644), ("resource0", 0o600)):
            (device / file).write_text(f"{vendor}\n")
            (device / file).chmod(mode)
    rules = dict(landlock._reading_as_root(tmp_path))
    files = {f"{path.parent.name}/{path.name}" for path in rules if path.is_file()}
    assert files == {"gpu/vendor", "gpu/numa_node", "disk/vendor"}
    assert rules[tmp_path] == landlock.AccessFS.READ_DIR


def test_without_a_sandbox_a_file_is_refused_and_the_doctor_says_why(folder):
    refused = kit("grade", *QUICK, preexec_fn=NO_SANDBOX, stdin=subprocess.DEVNULL)
    assert (refused.returncode, "--no-sandbox" in refused.stderr, lab.runs()) == (2, True, [])
    sandbox = json.loads(kit("doctor", "--json", preexec_fn=NO_SANDBOX).stdout)["sandbox"]
    assert sandbox["status"] == "limited"
    assert "bubblewrap does not start" in sandbox["detail"] and "no Landlock" in sandbox["detail"]


def test_a_terminal_is_asked_and_only_a_yes_is_remembered(folder):
    def answering(answer):
        terminal, screen = pty.openpty()
        os.write(terminal, answer)
        options = {"stdin": screen, "stderr": screen, "stdout": subprocess.PIPE}
        done = subprocess.run([*KIT, "grade", *QUICK], preexec_fn=NO_SANDBOX, **options)
        shown = os.read(terminal, 2**16).decode()
        os.close(terminal), os.close(screen)
        return json.loads(done.stdout), shown

    result, shown = answering(b"\n")
    assert (result["status"], "[y/N]" in shown) == ("failed", True)
    assert not consent.answer_file().exists()
    result, shown = answering(b"y\n")
    assert (result["isolation"], "your own rights" in shown) == ("none", True)
    assert consent.answer_file().exists()


def test_every_way_of_running_a_file_needs_consent(no_backend):
    kept = lab.grade(dataset="e1", steps=1, no_checks=True, keep=True, no_sandbox=True)
    assert kept.result.isolation == "none"
    for call in (lab.grade, lab.sweep, lambda: lab.rescore(kept)):
        with pytest.raises(lab.UsageError, match="no_sandbox=True"):
            call()
    assert lab.rescore(kept, no_sandbox=True).status == "scored"
    paths.write_private(consent.answer_file(), "")
    assert lab.rescore(kept).status == "scored"


def test_a_baseline_needs_no_consent_until_it_is_edited(no_backend):
    source = paths.baselines()["harmonic"].read_bytes()
    assert inputs.this_host("cpu", source, False)[1].isolation == "none"
    with pytest.raises(lab.UsageError):
        inputs.this_host("cpu", source + b"import os\n", False)


def test_consent_gives_up_a_sandbox_only_if_it_is_the_option_and_never_on_hard(folder):
    paths.write_private(consent.answer_file(), "")
    assert inputs.this_host("cpu", TRIVIAL, False)[1].isolation == "bubblewrap"
    assert inputs.this_host("cpu", TRIVIAL, True)[1].isolation == "none"
    with pytest.raises(lab.UsageError, match="secret key"):
        lab.grade(dataset="secret.toml", no_sandbox=True)


@pytest.mark.skipif(os.geteuid() != 0, reason="the suite has just run as an ordinary user")
@pytest.mark.parametrize(
    ("backend", "denied", "tests"),
    [
        ("landlock", ["namespaces"], "landlock and not without_a_cgroup"),
        ("bubblewrap", [], "fork_server or nothing_passes or only_scratch or kit_gives"),
    ],
    ids=["landlock", "bubblewrap"],
)
def test_the_suite_passes_for_an_ordinary_user(backend, denied, tests, tmp_path):
    """Root's run has covered what does not depend on the user, such as torch.compile."""
    shutil.chown(tmp_path, as_nobody.NOBODY)
    needed = view.outermost(map(Path, [*view.find().readable, ROOT, tmp_path, "/etc", "/sys"]))
    script = f"""import os, sys; sys.path.insert(0, {str(ROOT / "tests")!r})
import helpers, pytest
helpers.denying(*{denied})()
sys.exit(pytest.main(sys.argv[1:]))"""
    files = [ROOT / f"tests/sandbox/test_{name}.py" for name in ("isolation", "bad_submissions")]
    wanted = f"({tests}) and not compile and not unconfined and not private and not closing"
    command = [sys.executable, as_nobody.__file__, *sorted(needed), "--", sys.executable, "-c"]
    command += [script, *files, "-k", wanted, "-q", "-n0", "-p", "no:cacheprovider"]
    variables = {"BACKENDS": backend, "TMPDIR": str(tmp_path), "HOME": str(tmp_path)}
    variables |= {"PATH": view.SYSTEM_PATH, "PYTEST_ADDOPTS": ""}
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
