"""One machine, divided among runs that go at once."""

import sys
from collections.abc import Sequence
from dataclasses import replace

import psutil

from kit.judge.gpu import Gpu
from kit.judge.launch import Host


def shared(host: Host, gpus: Sequence[Gpu | None], most: int = sys.maxsize) -> list[Host]:
    """A host for each of `gpus`. Together they get two thirds of the memory, or `most` bytes."""
    share = min(most, int(psutil.virtual_memory().total) * 2 // 3) // len(gpus)
    limits = replace(host.limits, memory_bytes=min(host.limits.memory_bytes, share))
    return [replace(host, gpu=gpu, limits=limits) for gpu in gpus]
