"""Divides one machine among runs that execute at the same time."""

import sys
from collections.abc import Sequence
from dataclasses import replace

import psutil

from kit.judge.gpu import Gpu
from kit.judge.launch import Host


def shared(host: Host, gpus: Sequence[Gpu | None], most: int = sys.maxsize) -> list[Host]:
    """Returns a host for each of `gpus`.

    They share two thirds of the machine's memory, or `most` bytes if that is less.
    """
    share = min(most, int(psutil.virtual_memory().total) * 2 // 3) // len(gpus)
    limits = replace(host.limits, memory_bytes=min(host.limits.memory_bytes, share))
    return [replace(host, gpu=gpu, limits=limits) for gpu in gpus]
