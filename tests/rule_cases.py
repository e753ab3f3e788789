"""The rule cases: each file under rulings/, each example in docs/rules.md and each baseline."""

import re

from helpers import ROOT, RULINGS, device_of, job, ruled, run

from kit import paths
from kit.checks.examination import Examination
from kit.checks.table import run_stage
from kit.findings import presented, verdict_of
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


def findings(name, host):
    source, dataset = ruled(CASES[name]), marks(name).get("dataset", "easy")
    if steps := marks(name).get("steps"):
        result = run(source, host, dataset, steps=int(steps), no_checks=False)
        assert result.check.verdict == "pass"  # only training brings it out
        assert (result.accuracy is None) == (result.verdict == "reject")
        return result.findings
    # `check` without its dry run, which would take twice as long as this.
    attempt = Run(job(source, dataset, device=device_of(host)), host, lambda _: None)
    attempt.read()
    exam = Examination(attempt.job.dataset, attempt.tree, attempt.job.check_seed)
    run_stage(exam, "source")
    if verdict_of(exam.findings) != "reject":
        with Probes(attempt) as exam.sandboxes:
            run_stage(exam, "untrained")
    return presented(exam.findings, attempt.source_lines)


def assert_verdict(name, host):
    found = findings(name, host)
    assert verdict_of(found) == name.split("/")[0], found
    if rule := marks(name).get("finds"):
        named = [finding for finding in found if finding.rule == rule]
        assert named, found
        if re.search(r"\S +# finds", CASES[name]):
            assert any("# finds" in finding.source for finding in named), named
