"""Tests what this machine can do, for `kit doctor`, by starting a real sandbox."""

import platform
import shutil
import sys
import tempfile
from typing import Literal

from pydantic import BaseModel

from kit import paths
from kit.errors import UsageError
from kit.judge.gpu import Gpu, UnusableGpuError, visible_gpus
from kit.judge.launch import Host, ensure_bytecode
from kit.judge.limits import GIB
from kit.judge.result import GradingError
from kit.judge.sandbox import Sandbox
from kit.protocol import Ready, Setup
from kit.sandbox import Isolation, selftest
from kit.sandbox.backends import BACKENDS
from kit.sandbox.view import SYSTEM_PATH

_EMPTY_SAFETENSORS = (2).to_bytes(8, "little") + b"{}"


class Diagnosis(BaseModel):
    name: str
    status: Literal["ok", "limited", "broken"]  # "broken": `kit grade` cannot work
    detail: str


def diagnose() -> list[Diagnosis]:
    gpus, unusable = [], None
    try:
        gpus = visible_gpus()
    except UnusableGpuError as error:
        unusable = error
    isolation, sandbox = _sandbox()
    host = Host(isolation=isolation, gpu=next(iter(gpus), None))
    python = Diagnosis(
        name="python", status="ok", detail=f"{platform.python_version()}, {sys.prefix}"
    )
    return [python, sandbox, *_runner(host, gpus, unusable), _compiler(), _home()]


def _sandbox() -> tuple[Isolation, Diagnosis]:
    try:
        isolation = selftest.choose()
    except selftest.NoSandboxError as error:
        detail = f"{error}\nUntil then a file of yours runs only with your consent, unconfined."
        return "none", Diagnosis(name="sandbox", status="limited", detail=detail)
    return isolation, Diagnosis(name="sandbox", status="ok", detail=isolation)


def _runner(host: Host, gpus: list[Gpu], unusable: UsageError | None) -> list[Diagnosis]:
    try:
        ensure_bytecode()
    except UsageError as error:
        return [Diagnosis(name="torch", status="broken", detail=str(error))]
    printed: list[object] = []
    setup = Setup(
        device=None, threads=None, rlimits={}, seed=0, vocab_size=1, max_seq_len=1, max_elements=0
    )
    try:
        with Sandbox("predict", host, [], printed.append) as sandbox:
            ready = sandbox.prepare(setup, _EMPTY_SAFETENSORS)
    except GradingError as error:
        said = "".join(map(str, printed))[-1000:].strip()
        detail = f"{error}\n{said}\n{BACKENDS[host.isolation].ADVICE}".strip()
        if host.isolation != "none":
            detail += "\nIf the sandbox is the cause, --no-sandbox runs a file that you trust."
        return [Diagnosis(name="torch", status="broken", detail=detail)]
    limits, held = host.limits, sandbox.box.caps
    assert held
    caps = f"{limits.memory_bytes / GIB:.1f} GiB and {limits.tasks} tasks, by {held.name}"
    return [
        Diagnosis(name="limits", status="ok", detail=caps),
        Diagnosis(name="torch", status="ok", detail=ready.torch_version),
        _device(ready, gpus, unusable),
    ]


def _device(ready: Ready, gpus: list[Gpu], unusable: UsageError | None) -> Diagnosis:
    if gpus and ready.cuda_obstacle:
        unusable = UnusableGpuError(ready.cuda_obstacle, gpus[0].name)
    if unusable:
        return Diagnosis(name="device", status="broken", detail=str(unusable))
    if ready.device != "cpu":
        others = f" (the first of {len(gpus)})" if len(gpus) > 1 else ""
        return Diagnosis(name="device", status="ok", detail=ready.device_name + others)
    advice = "No GPU was found. `nvidia-smi` must list it, and CUDA_VISIBLE_DEVICES not hide it."
    return Diagnosis(name="device", status="limited", detail=f"{ready.device_name}. {advice}")


def _compiler() -> Diagnosis:
    if found := shutil.which("g++", path=SYSTEM_PATH):
        return Diagnosis(name="compiler", status="ok", detail=found)
    detail = "Only models that call torch.compile need one: apt install g++ python3-dev"
    return Diagnosis(name="compiler", status="limited", detail=detail)


def _home() -> Diagnosis:
    try:
        paths.home().mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=paths.home()).close()
    except OSError as error:
        detail = f"{error}. Set KIT_HOME to a folder that you can write."
        return Diagnosis(name="home", status="broken", detail=detail)
    return Diagnosis(name="home", status="ok", detail=str(paths.home()))
