"""Prepares the runner's process and its device, and has helpers for using that device."""

import contextlib
import gc
import platform
import random
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

import numpy as np
import torch

from kit.protocol import MAX_TEXT, Ready, Setup
from kit.runner.threads import use

CUDA = "cuda"  # torch's name for the device. The tests put a simulated one in its place


def prepare(setup: Setup) -> tuple[torch.device, Ready]:
    """Opens the requested device, or else the CPU. The judge decides whether to accept that."""
    if setup.threads:
        use(setup.threads)
    threads = torch.get_num_threads()
    cores = f"{platform.machine()} CPU, {threads} thread{'s' * (threads > 1)}"
    ready = Ready(device="cpu", device_name=cores, torch_version=torch.__version__)
    if setup.device in (None, "cuda"):
        if not (obstacle := _cuda_obstacle()):
            found = {"device": "cuda", "device_name": torch.cuda.get_device_name()}
            return torch.device(CUDA), ready.model_copy(update=found)
        ready = ready.model_copy(update={"cuda_obstacle": obstacle[:MAX_TEXT]})
    if setup.device in (None, "mps") and torch.backends.mps.is_available():
        ready = ready.model_copy(update={"device": "mps", "device_name": "Apple GPU"})
    return torch.device(ready.device), ready


def _cuda_obstacle() -> str:
    """Says why CUDA cannot run a kernel here, or returns "" if it can."""
    if not torch.backends.cuda.is_built():
        return "this build of torch has no CUDA. Install one that has"
    return fault_of(torch.device(CUDA))


def fault_of(device: torch.device) -> str:
    """Runs one kernel and waits for it. Returns the first line of the error, or "" if it worked."""
    try:
        torch.ones(1, device=device).item()
    except RuntimeError as error:
        return str(error).partition("\n")[0]
    return ""


def is_cuda(device: torch.device) -> bool:
    return device.type == CUDA


def warm_up(device: torch.device, *, training: bool) -> None:
    """Takes one tiny step, so that lazy imports and library start-up precede the clock."""
    layer = torch.nn.Linear(8, 8, device=device)
    with autocast(device):
        loss = layer(torch.ones(8, 8, device=device)).log_softmax(-1).sum()
    if training:
        loss.backward()
        torch.optim.AdamW(layer.parameters()).step()
    loss.item()
    # Keep torch's own objects out of every later collection.
    gc.freeze()
    gc.enable()


def confine(rlimits: dict[str, int]) -> None:
    """Lowers hard limits, which submitted code cannot raise again."""
    for name, value in rlimits.items():
        import resource  # absent on Windows, where the judge asks for no limits

        which = getattr(resource, name)
        _, hard = resource.getrlimit(which)
        limit = value if hard == resource.RLIM_INFINITY else min(value, hard)
        resource.setrlimit(which, (limit, limit))


def autocast(device: torch.device, *, cache: bool = True) -> AbstractContextManager[object]:
    if is_cuda(device):
        return torch.autocast(device.type, torch.bfloat16, cache_enabled=cache)
    return contextlib.nullcontext()


def stop_compiling() -> None:
    """Turns `torch.compile` off, without importing the compiler, which takes a second."""
    if "torch._dynamo" in sys.modules:
        torch.compiler.set_stance("force_eager")


def resume_compiling() -> None:
    if "torch._dynamo" in sys.modules:
        torch.compiler.set_stance("default")


@contextlib.contextmanager
def on_each_wait(call: Callable[[], object]) -> Iterator[None]:
    """Calls back from within each operation that makes the host wait for the GPU."""

    def show(message: object, *_: object, **__: object) -> None:
        if "called a synchronizing" in str(message):
            call()

    with warnings.catch_warnings(action="always"):
        warnings.showwarning = show
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode("default")


def seed_everything(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)
