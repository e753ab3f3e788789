"""Tests that take `gpu` run twice: on the simulated device, and on a real one if there is one."""

import pytest
from helpers import SIMULATED, Forked

from kit.judge.gpu import visible_gpus


@pytest.fixture(params=["simulated", pytest.param("real", marks=pytest.mark.gpu)])
def gpu(request):
    return SIMULATED if request.param == "simulated" else Forked(gpu=visible_gpus()[0])
