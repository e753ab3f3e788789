"""One machine, divided among runs that go at once."""

from collections.abc import Sequence
from dataclasses import replace

import psutil

from kit.judge.gpu import Gpu
from kit.judge.launch import Host


def shared(host: Host, gpus: Sequence[Gpu | None]) -> list[Host]:
    """A host for each of `gpus`. Together they get at most two thirds of the memory."""
    share = int(psutil.virtual_memory().total) * 2 // 3 // len(gpus)
    limits = replace(host.limits, memory_bytes=min(host.limits.memory_bytes, share))
    return [replace(host, gpu=gpu, limits=limits) for gpu in gpus]
