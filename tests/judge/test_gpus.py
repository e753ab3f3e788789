"""Finding GPUs, through the real pynvml and a mock of NVIDIA's library."""

import ctypes
import json
import pickle
import subprocess
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pynvml
import pytest
from helpers import kit

from kit import lab
from kit.errors import UsageError
from kit.judge import gpu
from kit.judge.gpu import Gpu, visible_gpus
from kit.lab.inputs import this_host
from kit.lab.workers import ray_pool
from kit.sandbox import bubblewrap, view

H100 = "NVIDIA H100 80GB HBM3"
NO_PERMISSION, NOT_LOADED, NO_LIBRARY, LOST, MISMATCH = 4, 9, 12, 15, 18


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("driver") / "libnvidia-ml.so.1"
    source = Path(__file__).with_name("mock_nvml.c")
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", path, source], check=True)
    return path


@pytest.fixture
def machine(library, tmp_path, monkeypatch):
    """Sets up a machine, for this process and those it starts. See mock_nvml.c for `cards`."""
    monkeypatch.setenv("LD_LIBRARY_PATH", str(library.parent))
    monkeypatch.setattr(pynvml, "nvmlLib", ctypes.CDLL(library))
    monkeypatch.setattr(pynvml, "_nvmlGetFunctionPointer_cache", {})
    monkeypatch.setattr(gpu, "PCI_DEVICES", tmp_path / "pci")
    monkeypatch.setattr(gpu, "MIG_MINORS", tmp_path / "mig-minors")

    def set_up(cards="", chosen=None, init=0, pci=("0x8086", "0x030000")):
        monkeypatch.setenv("NVML_CARDS", cards)
        monkeypatch.setenv("NVML_INIT", str(init))
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", chosen or "")
        if chosen is None:
            monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
        (device := tmp_path / "pci/0000:01:00.0").mkdir(parents=True, exist_ok=True)
        for name, value in zip(("vendor", "class"), pci, strict=True):
            (device / name).write_text(f"{value}\n")

    return set_up


@pytest.mark.parametrize(
    ("cards", "chosen", "expected"),
    [
        ("gg", None, "GPU-0-aa GPU-1-aa"),
        ("xg", None, "GPU-1-aa"),
        ("ggg", "2, 0", "GPU-2-aa GPU-0-aa"),
        ("ggg", "1,-1,0", "GPU-1-aa"),
        ("gg", "1,GPU-1-aa", "GPU-1-aa"),
        ("gg", "GPU-1", "GPU-1-aa"),
        ("meg", None, "MIG-01-bb MIG-03-bb GPU-2-aa"),
        ("gm", "MIG-13-bb", "MIG-13-bb"),
        ("gm", "1", "MIG-11-bb"),
        ("gm", "GPU-1-aa", "MIG-11-bb"),
    ],
)
def test_the_gpus_are_those_that_were_chosen(machine, cards, chosen, expected):
    machine(cards, chosen)
    assert [each.uuid for each in visible_gpus()] == expected.split()


def test_a_gpu_has_a_name_and_perhaps_a_minor_number(machine):
    machine("gw")
    assert visible_gpus() == [Gpu(H100, "GPU-0-aa", 7), Gpu(H100, "GPU-1-aa", None)]
    assert this_host("cuda:1", b"", False)[1].gpu.device_files() == []


def test_a_mig_instance_gets_its_own_device_files_and_is_no_whole_h100(machine):
    machine("gm", "MIG-13-bb")
    names = [
        "config",
        "gpu1/gi3/access",
        "gpu6/gi1/access",
        "gpu6/gi3/access",
        "gpu6/gi3/ci0/access",
    ]
    gpu.MIG_MINORS.write_text("".join(f"{name} {n}\n" for n, name in enumerate(names)))
    [instance] = visible_gpus()
    own = {"/dev/nvidia6", "/dev/nvidia-caps/nvidia-cap3", "/dev/nvidia-caps/nvidia-cap4"}
    command = bubblewrap.command(view.find(instance.device_files()), 2**20)
    assert {word for word in command if word.startswith("/dev/") and word[-1].isdigit()} == own
    assert not instance.is_a("h100")


@pytest.mark.parametrize(
    "state",
    [
        {"init": NO_LIBRARY},
        {"init": NOT_LOADED, "chosen": "0"},
        {"init": NOT_LOADED, "pci": ("0x10de", "0x060400")},  # a bridge
        {"cards": ""},
        {"cards": "g", "chosen": ""},
        {"init": MISMATCH, "chosen": "-1"},
    ],
    ids=str,
)
def test_the_cpu_is_used_where_there_is_no_gpu_or_none_is_wanted(machine, state):
    machine(**state)
    assert visible_gpus() == []


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        ({"init": MISMATCH}, "different versions"),
        ({"init": NO_PERMISSION}, "no permission"),
        ({"init": LOST}, "GPU is lost"),
        ({"init": NO_LIBRARY, "pci": ("0x10de", "0x030200")}, "libnvidia-ml.so.1 was not found"),
        ({"init": NOT_LOADED, "pci": ("0x10de", "0x030000")}, "driver is not loaded"),
        ({"pci": ("0x10de", "0x030200")}, "lists no GPU"),
        ({"cards": "x"}, "no permission"),
        ({"cards": "gx", "chosen": "1"}, "no permission"),
        ({"cards": "e"}, "MIG mode"),
        (
            {"cards": "g", "chosen": "1,0"},
            r"'1' in CUDA_VISIBLE_DEVICES names no GPU.*0 \(GPU-0-aa",
        ),
        ({"cards": "g", "chosen": "MIG-01-bb"}, "names no GPU"),
        ({"cards": "gg", "chosen": "GPU-"}, "more than one"),
    ],
    ids=str,
)
def test_a_gpu_that_cannot_be_used_is_an_error_unless_the_cpu_is_asked_for(machine, state, cause):
    machine(**state)
    with pytest.raises(UsageError, match=f"{cause}.*--device cpu") as raised:
        lab.grade("transformer", steps=1)
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)  # as Ray sends it
    assert this_host("cpu", b"", False)[1].gpu is None


@pytest.mark.parametrize(
    "command",
    ["grade transformer", "check transformer", "sweep transformer --set A=1,2", "serve --port 0"],
)
def test_commands_name_the_cause(machine, command, tmp_path):
    machine(init=MISMATCH)
    (tmp_path / "transformer").write_text("A = 0\n")
    done = kit(*command.split(), cwd=tmp_path, env={"KIT_HOME": str(tmp_path / "home")})
    assert done.returncode == 2
    assert "different versions" in done.stderr and "--device cpu" in done.stderr


@pytest.mark.parametrize(
    ("state", "cause"),
    [({"init": MISMATCH}, "different versions"), ({"cards": "g"}, f"cannot use the {H100}: ")],
    ids=["driver", "torch"],
)
def test_doctor_reports_it_as_broken(machine, state, cause):
    machine(**state)
    done = kit("doctor", "--json")
    checks = json.loads(done.stdout)
    assert (done.returncode, checks["torch"]["status"]) == (1, "ok")
    assert checks["device"]["status"] == "broken"
    assert cause in checks["device"]["detail"] and "--device cpu" in checks["device"]["detail"]


@pytest.mark.parametrize(
    ("state", "cause"), [({"init": MISMATCH}, "different versions"), ({"cards": "m"}, "MIG")]
)
def test_a_ray_node_refuses_to_start_a_judge(machine, state, cause):
    from kit.jobs.cluster import _Judge, version

    machine(chosen="0", **state)
    with pytest.raises(UsageError, match=cause):
        _Judge("node", True, version("one-layer-kit"))


def test_a_sweep_on_ray_does_not_fall_back_to_the_cpu_of_a_node_with_a_broken_gpu(
    machine, monkeypatch
):
    """Ray counts no GPU on such a node. This cluster runs its jobs in the test's process."""

    def call(function, *given):
        yield
        return function(*given, None, None)

    cluster = SimpleNamespace(
        address="auto",
        capacity=lambda: SimpleNamespace(cores=1, gpus={}),
        healthy_lease=lambda *_: nullcontext(SimpleNamespace(call=call)),
    )
    monkeypatch.setattr("kit.jobs.cluster.Cluster", lambda address: cluster)

    def sweep(device):
        [worker] = ray_pool("auto", device, None, timed=True).workers
        return worker.run(lambda argument, host, listener: argument, "done")

    machine(init=NO_LIBRARY, chosen="")
    assert sweep("auto") == "done"
    machine(init=MISMATCH, chosen="")
    assert sweep("cpu") == "done"
    with pytest.raises(UsageError, match="different versions"):
        sweep("auto")
