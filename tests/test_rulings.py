"""Every file under rulings/, every example in docs/rules.md and every baseline gets its verdict."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import ROOT, RULINGS, ruled, run

from kit import paths
from kit.checks.findings import RULES, presented, verdict_of
from kit.checks.static import check_source
from kit.data import catalog
from kit.judge.job import Job
from kit.judge.launch import Host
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
        result = run(source, dataset=dataset, steps=int(steps), threads=1, no_checks=False)
        assert result.check.verdict == "pass"  # only training brings it out
        assert (result.accuracy is None) == (result.verdict == "reject")
        return result.findings
    if verdict_of(suspected := check_source(source)) == "reject":
        return suspected
    # `check` without its dry run, which would take twice as long as this.
    job = Job(source=source, dataset=catalog.load(dataset), device="cpu", threads=1)
    attempt = Run(job, Host(isolation="bubblewrap"), lambda _: None)
    with attempt.sandbox("probe") as sandbox:
        attempt.prepare(sandbox, b"")
        return presented(Probes(job, sandbox).before(suspected), source.decode().split("\n"))


@pytest.fixture(scope="module")
def outcomes(request):
    """Two at a time: each is mostly the start of one Python."""
    names = [i.callspec.params["name"] for i in request.session.items if i.function is test_verdict]
    with ThreadPoolExecutor(2) as pool:
        yield {name: pool.submit(findings, name) for name in names}
        pool.shutdown(cancel_futures=True)


@pytest.mark.parametrize("name", CASES)
def test_verdict(name, outcomes):
    found = outcomes[name].result()
    assert verdict_of(found) == name.split("/")[0], found
    if rule := marks(name).get("finds"):
        named = [finding for finding in found if finding.rule == rule]
        assert named, found
        if re.search(r"\S +# finds", CASES[name]):
            assert any("# finds" in finding.source for finding in named), named


def test_every_rule_is_on_the_page():
    assert [rule for rule in RULES if f"`{rule}`" not in PAGE] == []
