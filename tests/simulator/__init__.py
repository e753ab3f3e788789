"""A simulated NVIDIA GPU, so that the kit's CUDA path runs on a machine that has none.

`install()` changes a process for good, so call it in a fork: see `__main__.py`.

    device.py     tensors that are not on the CPU, and the mistakes that CUDA refuses
    autocast.py   CUDA's own lists of which operations run in bfloat16
    cuda.py       `torch.cuda`'s graphs, streams and generator, on that device

It does not simulate speed, memory, streams running at once, or the rounding of CUDA's kernels.
"""

import fcntl

import torch

from kit.runner import machine
from simulator import autocast, cuda, device
from simulator.device import DEVICE, STATE

__all__ = ["DEVICE", "STATE", "install"]


def install(float64=True, exclusive=None, fault=None):
    """Apple's GPU lacks `float64`. With a lock file as `exclusive`, one process at a time may open
    the device. With a `fault`, none can."""
    device.install()
    autocast.install()
    cuda.install()
    STATE.float64, STATE.error = float64, fault
    machine.CUDA = DEVICE.type
    torch.backends.cuda.is_built = lambda: _open(exclusive)


def _open(lock):
    if lock:
        STATE.lock = open(lock, "w")  # noqa: PTH123, SIM115
        try:
            fcntl.flock(STATE.lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            STATE.error = "CUDA error: CUDA-capable device(s) is/are busy or unavailable"
    return True
