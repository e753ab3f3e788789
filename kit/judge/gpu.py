"""Finds the one NVIDIA GPU that a sandbox gets, without torch."""

import contextlib
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pynvml


@dataclass(frozen=True)
class Gpu:
    name: str
    uuid: str
    minor: int | None  # of /dev/nvidiaN; Windows and WSL have none

    def is_a(self, model: str) -> bool:
        """By whole words, so that an A100 is no A10."""
        return f"-{model.lower()}-" in f"-{self.name.lower().replace(' ', '-')}-"


def visible_gpus() -> list[Gpu]:
    """In the order of CUDA_VISIBLE_DEVICES, whose numbers are those that nvidia-smi shows."""
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return []
    try:
        gpus = {str(i): gpu for i in range(pynvml.nvmlDeviceGetCount()) if (gpu := _read(i))}
    finally:
        pynvml.nvmlShutdown()
    # CUDA makes this device on first use, with a setuid helper that a sandbox cannot run.
    if not Path("/dev/nvidia-uvm").exists() and (helper := shutil.which("nvidia-modprobe")):
        subprocess.run([helper, "-u", "-c=0"], capture_output=True)
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    if chosen is None:
        return list(gpus.values())
    return [
        gpu
        for word in map(str.strip, chosen.split(","))
        for index, gpu in gpus.items()
        if word == index or (word.startswith("GPU-") and gpu.uuid.startswith(word))
    ]


def _read(index: int) -> Gpu | None:
    try:
        handle = pynvml.nvmlDeviceGetHandleByIndex(index)
    except pynvml.NVMLError:  # a container can count GPUs that it may not open
        return None
    minor = None
    with contextlib.suppress(pynvml.NVMLError):
        minor = pynvml.nvmlDeviceGetMinorNumber(handle)
    return Gpu(pynvml.nvmlDeviceGetName(handle), pynvml.nvmlDeviceGetUUID(handle), minor)
