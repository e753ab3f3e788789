"""The conformance suite: a test that takes `backend` runs under each back end that confines."""

import os

import pytest

from kit.sandbox.backends import CONFINING


@pytest.fixture(scope="module", params=os.environ.get("BACKENDS", "").split() or CONFINING)
def backend(request):
    return request.param
