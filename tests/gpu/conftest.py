"""Tests that take `gpu` run twice: on the simulated device, and on a real one if there is one."""

import pytest
from helpers import SIMULATED

from kit.judge.gpu import visible_gpus
from kit.judge.launch import Host
from kit.sandbox import selftest


@pytest.fixture(params=["simulated", pytest.param("real", marks=pytest.mark.gpu)])
def gpu(request):
    return SIMULATED if request.param == "simulated" else request.getfixturevalue("real_gpu")


@pytest.fixture
def real_gpu():
    """In the best sandbox that can run."""
    try:
        return Host(isolation=selftest.choose(), gpu=visible_gpus()[0])
    except selftest.NoSandboxError:
        return Host(isolation="none", gpu=visible_gpus()[0])
