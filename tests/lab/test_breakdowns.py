"""Single steps by size, quotient and digit, for models whose skill is known."""

from collections import Counter, defaultdict

import numpy as np
import pytest
from benches import cli, made_up, outcome, plan
from reference import decode

from kit import lab
from kit.judge.details import questions
from kit.judge.score import ladder, score
from kit.lab.breakdowns import single_steps
from kit.lab.recording import record

UNSEEN = "depth_ood_n_t_1"


def answered(model, name="hard-mini", key=None):
    """Records a run that answers with `model(N, x, answer)`, on every split and rung."""
    planned = plan(name=name).with_job(dataset=lab.dataset(name, key=key))
    made, data = outcome(planned.trial), planned.trial.job.dataset
    for split, rows in questions(data).items():
        ns, xs, _, ys = map(list, zip(*decode(rows, data.info.disguise), strict=True))
        given = data.info.disguise.encode(ns, xs, 1, list(map(model, ns, xs, ys)), True).answers.ids
        made.arrays[f"{split}.predicted"] = given
        made.arrays[f"{split}.right"] = (given == rows.answers.ids).all(1)
    made.history.splits = list(questions(data))
    made.result.interval, made.result.final_loss, made.result.parameters = (0, 1), 1, 1
    made.result.device_name = made.result.torch_version = "none"
    for name, rungs in data.ladders.items():
        scores = {t: score(r, np.zeros_like(r.prompts.ids), [7]) for t, r in rungs.items()}
        made.result.ladders[name] = ladder(scores)
    return record(planned, lambda _: made)


def test_a_model_that_squares_but_cannot_reduce_shows_as_that(own_home):
    run = answered(lambda n, x, y: y if x * x < n else y ^ 1)
    steps, rows = single_steps([run]), decode(run.rows[UNSEEN], run.setting.info.disguise)
    assert steps.by_quotient["unseen_n"] == {0: 1, 1: 0, 2: 0, 4: 0, 8: 0, 16: 0}
    for bits, share in steps.by_modulus["unseen_n"].items():
        assert share == np.mean([x * x < n for n, x, _, _ in rows if n.bit_length() == bits])
    assert [steps.by_digit["unseen_n"][place] for place in (2, 3, 4)] == [1, 1, 1]
    shown = " ".join(cli("runs", "show").stdout.split())
    assert "≤ 0 1 2 4 8 16 trained N 100 0 0 0 0 0 unseen N 100 0 0 0 0 0" in shown
    charts = {chart.name: chart for chart in lab.report(run).charts}
    assert dict(charts["step-quotients"].lines[1].points) == steps.by_quotient["unseen_n"]
    assert {"step-moduli", "step-digits"} < charts.keys() and "ladders" not in charts


@pytest.mark.parametrize("reverse", [False, True])
def test_padding_zeros_earn_nothing_and_chance_is_the_commonest_digit(own_home, reverse):
    keys = map(str, range(9))
    key = next(
        k for k in keys if lab.dataset("hard-mini", key=k).info.disguise.x.reverse == reverse
    )
    run, digits = answered(lambda n, x, y: 0, key=key), defaultdict(Counter)
    for split in run.result.splits:
        for *_, y in decode(run.rows[split], run.setting.info.disguise):
            for place, digit in enumerate(reversed(str(y)), 1):
                digits[place][digit] += 1
    [chart] = [chart for chart in lab.report(run).charts if chart.name == "digits"]
    assert dict(chart.chance) == {p: max(c.values()) / c.total() for p, c in digits.items()}
    assert [dict(line.points)[4] for line in chart.lines] == [0, 0, 0]


def test_a_position_whose_digit_never_varies_is_left_out(own_home):
    [chart] = [chart for chart in lab.report(made_up()).charts if chart.name == "digits"]
    # Below N = 1169, a fourth digit that is not padding is always 1.
    assert {place for line in chart.lines for place, _ in line.points + chart.chance} == {1, 2, 3}
