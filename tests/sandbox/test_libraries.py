"""Shared libraries that load outside the sandbox load inside it, and bring nothing else along."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from kit.judge.gpu import Gpu
from kit.sandbox import bubblewrap, libraries, view

GPU = Gpu("H100", "GPU-0", 0)
ANSWER = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).answer())"


def build(path, source="int answer(void) { return 42; }", *options):
    path.parent.mkdir(parents=True, exist_ok=True)
    command = ["gcc", "-shared", "-fPIC", "-o", path, "-xc", "-", *options]
    subprocess.run(command, input=source, text=True, check=True)
    return path


def sandboxed(*command, gpu=GPU):
    seen = view.find(gpu and gpu.device_files())
    command = [*bubblewrap.command(seen, 2**20), *map(str, command)]
    return subprocess.run(command, env=seen.variables, capture_output=True, text=True)


def answer(library, gpu=GPU):
    done = sandboxed(sys.executable, "-c", ANSWER, library, gpu=gpu)
    return done.stdout.strip() or done.stderr


def files_seen(folder):
    found = sandboxed("find", folder, "-not", "-type", "d").stdout
    return {Path(line).name for line in found.splitlines()}


@pytest.fixture
def prefix(tmp_path, monkeypatch):
    """Stands for Python's base installation. The real one stays readable as a system folder."""
    real = [f"{sys.base_prefix}/{part}" for part in ("bin", "lib")]
    monkeypatch.setattr(view, "_SYSTEM", [*view._SYSTEM, *real])
    (tmp_path / "prefix/lib").mkdir(parents=True)
    monkeypatch.setattr(sys, "base_prefix", str(tmp_path / "prefix"))
    return tmp_path / "prefix"


@pytest.mark.parametrize("gpu", [GPU, None], ids=["gpu", "cpu"])
def test_condas_cuda_libraries_load(prefix, gpu):
    """The second library has no link, and is found only from the first."""
    (prefix / "conda-meta").mkdir()
    folder = prefix / "targets/x86_64-linux/lib"
    build(folder / "libnvJitLink.so", "int half(void) { return 21; }")
    source = "int half(void); int answer(void) { return 2 * half(); }"
    linking = f"-L{folder}", "-lnvJitLink", "-Wl,-rpath,$ORIGIN/../targets/x86_64-linux/lib"
    build(folder / "libcublas.so.13.1", source, *linking)
    (prefix / "lib/libcublas.so.13").symlink_to("../targets/x86_64-linux/lib/libcublas.so.13.1")
    assert answer(prefix / "lib/libcublas.so.13", gpu) == "42"


def test_a_link_out_of_pythons_lib_brings_only_the_library(prefix):
    build(prefix / "targets/libfoo.so.1.2")
    (prefix / "targets/answers.txt").touch()
    (prefix / "lib/libfoo.so.1.2").symlink_to("../targets/libfoo.so.1.2")
    (prefix / "lib/libfoo.so.1").symlink_to("libfoo.so.1.2")
    (prefix / "lib/libloop.so").symlink_to("libloop.so")
    (prefix / "lib/libanswers.so").symlink_to("../targets/answers.txt")
    assert answer(prefix / "lib/libfoo.so.1") == "42"
    assert files_seen(prefix / "targets") == {"libfoo.so.1.2"}


def test_the_search_path_holds_for_a_readable_folder(prefix, monkeypatch):
    build(prefix / "lib/more/libfoo.so")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{prefix}/lib/../lib/more")
    assert answer("libfoo.so") == "42"


def test_a_driver_on_the_search_path_loads_in_the_same_order(tmp_path, monkeypatch):
    build(tmp_path / "store/libcuda.so.580.1")
    build(tmp_path / "older/libcuda.so.1", "int answer(void) { return 1; }")
    (tmp_path / "z-compat").mkdir(mode=0o700)
    (tmp_path / "z-compat/libcuda.so.1").symlink_to("../store/libcuda.so.580.1")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"/nowhere:{tmp_path}/z-compat/;{tmp_path}/older")
    assert answer("libcuda.so.1") == "42"


def test_a_home_on_the_search_path_shows_only_nvidias_libraries(tmp_path, monkeypatch):
    for name in ("libcuda.so.1", "libmine.so", "state/libcuda.so.2", "here/libcuda.so.3"):
        build(tmp_path / name)
    (tmp_path / "notes.txt").touch()
    (tmp_path / "libnvidia-notes.so").symlink_to("notes.txt")
    (tmp_path / "libnvidia-state.so").symlink_to("state/libcuda.so.2")
    monkeypatch.setenv("KIT_HOME", str(tmp_path / "state"))
    monkeypatch.chdir(tmp_path / "here")
    monkeypatch.setenv("LD_LIBRARY_PATH", f":.:/:{tmp_path}:{tmp_path}/state:")
    assert files_seen(tmp_path) == {"libcuda.so.1"}


def test_a_driver_in_the_loaders_cache_is_mounted(tmp_path, monkeypatch):
    """The real ldconfig writes and lists a cache of the test's own."""
    build(tmp_path / "driver/libcuda.so.1")
    build(tmp_path / "driver/libmine.so")
    cache, wrapper = tmp_path / "cache", tmp_path / "ldconfig"
    ldconfig = [libraries.LDCONFIG, "-C", str(cache)]
    subprocess.run([*ldconfig, "-X", "-i", "-f", os.devnull, tmp_path / "driver"], check=True)
    wrapper.write_text(f'#!/bin/sh\nexec {" ".join(ldconfig)} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setattr(libraries, "LDCONFIG", str(wrapper))
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    assert answer(tmp_path / "driver/libcuda.so.1") == "42"
    assert files_seen(tmp_path) == {"libcuda.so.1"}


def test_of_pythons_path_only_package_folders_are_readable(tmp_path, monkeypatch):
    for folder, name in [("other/site-packages", "borrowed.py"), ("project", "private.py")]:
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / name).touch()
        monkeypatch.syspath_prepend(tmp_path / folder)
    assert files_seen(tmp_path) == {"borrowed.py"}
