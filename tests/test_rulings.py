"""Every file under rulings/, and every example in docs/rules.md, gets its verdict."""

import re

import pytest
from helpers import ROOT, RULINGS, checked, ruled, run

from kit import paths
from kit.checks.findings import RULES

PAGE = (ROOT / "docs/rules.md").read_text()
FILES = [f"{path.parent.name}/{path.stem}" for path in sorted(RULINGS.glob("*/*.py"))]
EXAMPLES = re.findall(r"```python (\w+) ?(\w*)\n(.*?)```", PAGE, re.S)


@pytest.mark.parametrize("name", FILES)
def test_corpus(name):
    text = (RULINGS / f"{name}.py").read_text()
    marks = dict(re.findall(r"# (finds|steps|dataset): (\S+)", text))
    dataset = marks.get("dataset", "easy")
    if "steps" in marks:
        result = run(ruled(text), dataset=dataset, steps=int(marks["steps"]), no_checks=False)
        assert result.check.verdict == "pass"  # only training brings it out
        assert (result.accuracy is None) == (result.verdict == "reject")
    else:
        result = checked(ruled(text), dataset)
    assert result.verdict == name.split("/")[0], (result.findings, result.error)
    if "finds" in marks:
        found = [finding for finding in result.findings if finding.rule == marks["finds"]]
        assert found, result.findings
        if re.search(r"\S +# finds", text):
            assert any("# finds" in finding.source for finding in found), found


@pytest.mark.parametrize(("verdict", "rule", "code"), EXAMPLES, ids=range(len(EXAMPLES)))
def test_examples(verdict, rule, code):
    prelude = "from parts import Net\nModel, side_loss = Net, None\n"
    result = checked(ruled(f"{prelude}{code}\nSUBMISSION = submit(Model, side_loss, optimise)"))
    assert result.verdict == verdict, (result.findings, result.error)
    assert not rule or rule in {finding.rule for finding in result.findings}


def test_every_rule_is_on_the_page():
    assert [rule for rule in RULES if f"`{rule}`" not in PAGE] == []


@pytest.mark.parametrize("name", paths.baselines())
def test_baselines_pass(name):
    assert checked(paths.baselines()[name].read_bytes()).verdict == "pass"
