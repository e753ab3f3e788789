"""Every rule case gets its verdict on a CPU."""

import pytest
from helpers import SANDBOXED
from rule_cases import CASES, PAGE, assert_verdict

from kit.findings import RULES


@pytest.mark.parametrize("name", CASES)
def test_verdict(name):
    assert_verdict(name, SANDBOXED)


def test_every_rule_is_on_the_page():
    assert [rule for rule in RULES if f"`{rule}`" not in PAGE] == []
