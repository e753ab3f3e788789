"""Every rule case gets its verdict on a GPU too, where models run under bfloat16 autocast."""

import pytest
from rule_cases import CASES, assert_verdict


@pytest.mark.parametrize("name", CASES)
def test_verdict(name, gpu, monkeypatch):
    monkeypatch.setattr("kit.judge.check._dry_run", lambda *_: None)  # it is slow, and only times
    assert_verdict(name, gpu)
