"""Which checks run, what they record, and where their rows come from."""

import pytest
from helpers import ROOT, RULINGS, SANDBOXED, checked, ruled, run

from kit.checks.table import CHECKS
from kit.data.tiers import tiers
from kit.findings import RULES
from kit.judge.disclosure import disclose

ENTRIES = [entry for entries in CHECKS.values() for entry in entries]
HONEST = "from parts import submit\nSUBMISSION = submit()\n"
ON_SCORED_ROWS = {"replay", "redrawn_replay", "ranked_skill", "few_labels", "control"}


def case(name):
    return ruled((RULINGS / f"{name}.py").read_text())


def statuses(result):
    return {record.name: record.status for record in result.check.checks + result.checks}


def test_every_rule_has_a_check_and_every_check_is_in_the_manual():
    assert {rule for entry in ENTRIES for rule in entry.rules} == set(RULES) - {"unprobed"}
    page = (ROOT / "docs/checks.md").read_text()
    assert [entry.name for entry in ENTRIES if f"| `{entry.name}` |" not in page] == []


def test_a_run_at_chance_takes_every_check_but_those_on_its_scored_rows():
    found = statuses(run(ruled(HONEST), SANDBOXED, "easy", steps=2, no_checks=False))
    assert found == {
        entry.name: "not_applicable" if entry.name in ON_SCORED_ROWS else "clear"
        for entry in ENTRIES
    }


def test_a_run_with_skill_records_the_evidence():
    source = case("pass/table_that_samples_in_python")
    result = run(source, SANDBOXED, steps=60, no_checks=False, check_seed=7)
    said = {record.name: record.detail for record in result.checks}
    assert (result.verdict, result.check_seed, statuses(result)["control"]) == ("pass", 7, "clear")
    assert said["control"].startswith("after 20 steps on shuffled labels, it gets ")
    lookup = source[: source.index(b"chances = ")].count(b"\n") + 1
    busy = next(busy for busy in result.busiest_lines if busy.line == lookup)
    assert busy.learned == busy.operations > 0


def test_a_check_that_cannot_finish_gives_review():
    """The file raises an exception if training ends after 20 steps, as the control's does."""
    source = case("pass/table_that_samples_in_python").replace(
        b"Submission(Model, optimise,",
        b"""Submission(Model, lambda model, spec: OptimizerBundle(
            torch.optim.Adam(model.parameters(), 0.02),
            should_reuse_batch=lambda at: at.completed_steps == 20 and 1 / (spec.progress() < 1),
        ),""",
    )
    result = run(source, SANDBOXED, steps=60, no_checks=False)
    assert (result.verdict, statuses(result)["control"]) == ("review", "incomplete")
    assert [(f.rule, "control could not finish" in f.message) for f in result.findings] == [
        ("unprobed", True)
    ]


def test_the_probes_rows_and_sizes_follow_a_seed_that_is_new_each_time():
    telling = """from parts import Net
class Model(Net):
    def answer(self, n, x, t):
        assert len(x) in (32, 512), f"{len(x)} rows, from {x[:4].tolist()}"
        return super().answer(n, x, t)
SUBMISSION = submit(Model)"""

    def probed(seed):
        found = checked(ruled(telling), SANDBOXED, check_seed=seed)
        return found.check_seed, [record.detail for record in found.checks]

    first, second = probed(None), probed(None)
    assert first[0] != second[0] and first[1] != second[1]
    assert probed(first[0]) == first


@pytest.mark.parametrize(("tier", "verdict"), [("hard", "review"), ("practice", "pass")])
def test_skill_on_fresh_x_is_read_by_an_organiser_only_on_hard(tier, verdict, tmp_path):
    (recipe := tmp_path / "plain.toml").write_text(
        f"""tier = "{tier}"
        moduli.seen = {{ factors = [[17, 19]] }}
        splits.train = {{ depths = [1], rows = 200 }}
        splits.other = {{ x = "fresh", depths = [1], rows = 40 }}""".replace("        ", "")
    )
    source = (ROOT / "baselines/harmonic/model.py").read_bytes()
    result = run(source, dataset=recipe, steps=300, no_checks=False)
    assert (result.error, result.verdict, result.accuracy > 0.9) == (None, verdict, True)
    if tier == "hard":
        assert [finding.rule for finding in result.findings] == ["unusual_accuracy"]
        shown = disclose(result, tiers()[tier], "submitter").model_dump()
        assert not {"checks", "check_seed", "busiest_lines"} & set(shown)
        assert (shown["verdict"], shown["findings"]) == ("pass", [])
