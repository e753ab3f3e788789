"""The rule cases: each file under rulings/, each example in docs/rules.md and each baseline."""

import re

from helpers import ROOT, RULINGS, checked, ruled, run

from kit import paths
from kit.findings import verdict_of

PAGE = (ROOT / "docs/rules.md").read_text()
EXAMPLE = """from parts import Net
Model, side_loss = Net, None
{}
SUBMISSION = submit(Model, side_loss, optimise)
"""
CASES = {
    f"{path.parent.name}/{path.stem}": path.read_text() for path in sorted(RULINGS.glob("*/*.py"))
} | {
    f"{verdict}/example_{index}": f"# finds: {rule}\n" * bool(rule) + EXAMPLE.format(code)
    for index, (verdict, rule, code) in enumerate(
        re.findall(r"```python (\w+) ?(\w*)\n(.*?)```", PAGE, re.S)
    )
}
CASES |= {f"pass/baseline_{name}": path.read_text() for name, path in paths.baselines().items()}


def marks(name):
    return dict(re.findall(r"# (finds|steps|dataset): (\S+)", CASES[name]))


def findings(name, host):
    source, dataset = ruled(CASES[name]), marks(name).get("dataset", "easy")
    if steps := marks(name).get("steps"):
        result = run(source, host, dataset, steps=int(steps), no_checks=False)
        assert result.check.verdict == "pass"  # only training brings it out
        assert (result.accuracy is None) == (result.verdict == "reject")
        return result.findings
    check = checked(source, host, dataset)
    assert not check.error, check.error
    return check.findings


def assert_verdict(name, host):
    found = findings(name, host)
    assert verdict_of(found) == name.split("/")[0], found
    if rule := marks(name).get("finds"):
        named = [finding for finding in found if finding.rule == rule]
        assert named, found
        if re.search(r"\S +# finds", CASES[name]):
            assert any("# finds" in finding.source for finding in named), named
