import ctypes
import os
import shutil
import tempfile
from pathlib import Path

import psutil
import pytest
from helpers import running

from kit.judge import launch
from kit.judge.gpu import visible_gpus

pytest.register_assert_rewrite("rule_cases")
PR_SET_CHILD_SUBREAPER = 36
os.environ["OMP_NUM_THREADS"] = (
    "1"  # tests run two at a time, and torch's threads spin as they wait
)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not visible_gpus():
        pytest.skip("no NVIDIA GPU")


@pytest.fixture(scope="session", autouse=True)
def kit_home(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KIT_HOME", str(home := tmp_path_factory.mktemp("home")))
        yield home


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright  # here, so that the GPU tests run without it

    path = (
        os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    )
    assert path, "install Chromium, or set CHROMIUM to its path"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic"])


@pytest.fixture
def leaves_nothing(tmp_path_factory, monkeypatch):
    """Fails a test after which a process, a scratch file or a cgroup remains, other than a sandbox
    that is kept for the next run, and empty."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)  # orphans come here, where they are seen
    scratch = tmp_path_factory.mktemp("scratch")
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    before = set(psutil.Process().children(recursive=True))
    yield
    roots = [box.launcher.root for box in launch._idle]
    servers = roots + [each for root in roots if root.name() == "bwrap" for each in root.children()]
    left = running(set(psutil.Process().children(recursive=True)) - before - set(servers))
    for process in left:
        process.kill()
    assert not left
    folders = {box.launcher.folder for box in launch._idle} - {None}
    assert set(scratch.iterdir()) <= folders
    assert not [path for folder in folders for path in folder.iterdir()]
    kept = {path for box in launch._idle for path in getattr(box.caps, "folders", {}).values()}
    assert set(Path("/sys/fs/cgroup").rglob(f"kit-{os.getpid()}-*")) <= kept
