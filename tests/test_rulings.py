"""Every file under rulings/, every example in docs/rules.md and every baseline gets its verdict."""

import re

import pytest
from forks import forking
from helpers import FORKED, ROOT, RULINGS, SANDBOXED, job, ruled, run

from kit import paths
from kit.checks.findings import RULES, presented, verdict_of
from kit.checks.static import check_source
from kit.judge.probes import Probes
from kit.judge.run import Run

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


def findings(name):
    source, dataset = ruled(CASES[name]), marks(name).get("dataset", "easy")
    if steps := marks(name).get("steps"):
        # A fork has more of torch imported, which could hide a false alarm.
        host = SANDBOXED if name == "pass/torch_machinery" else FORKED
        result = run(source, host, dataset, steps=int(steps), no_checks=False)
        assert result.check.verdict == "pass"  # only training brings it out
        assert (result.accuracy is None) == (result.verdict == "reject")
        return result.findings
    if verdict_of(suspected := check_source(source)) == "reject":
        return suspected
    # `check` without its dry run, which would take twice as long as this.
    attempt = Run(job(source, dataset), FORKED, lambda _: None)
    with forking(), attempt.sandbox("probe") as sandbox:
        attempt.read()
        attempt.prepare(sandbox, b"")
        found = Probes(attempt, sandbox).before(suspected)
    return presented(found, attempt.source_lines)


@pytest.mark.parametrize("name", CASES)
def test_verdict(name):
    found = findings(name)
    assert verdict_of(found) == name.split("/")[0], found
    if rule := marks(name).get("finds"):
        named = [finding for finding in found if finding.rule == rule]
        assert named, found
        if re.search(r"\S +# finds", CASES[name]):
            assert any("# finds" in finding.source for finding in named), named


def test_every_rule_is_on_the_page():
    assert [rule for rule in RULES if f"`{rule}`" not in PAGE] == []
