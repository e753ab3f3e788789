import json
from pathlib import Path

import numpy as np
import pytest
from axe_playwright_python.sync_playwright import Axe
from benches import cli, dataset, made_up
from matplotlib.image import imread

from kit import lab

HOSTILE = "_</title><script>alert(1)</script> $\\frac{ 한글\u202e"


def lines(report, name):
    [chart] = [chart for chart in report.charts if chart.name == name]
    return {line.name: dict(line.points) for line in chart.lines}


def test_the_charts_agree_with_the_rows(trained, tmp_path):
    report = lab.report(trained, output=tmp_path / "r.html")
    texts = trained.rows["test"].texts()
    for depth, accuracy in lines(report, "depth")["test"].items():
        at = [answer == given for prompt, answer, given in texts if prompt.endswith(f"T{depth}")]
        assert accuracy == pytest.approx(np.mean(at))
    for place, accuracy in lines(report, "digits")["test"].items():
        ones = [answer[-place] == "1" for _, answer, _ in texts if len(answer) >= place]
        assert accuracy == pytest.approx(np.mean(ones))
    score = trained.result.splits["test"].accuracy
    assert lines(report, "moduli")["test"] == {9: pytest.approx(score)}
    assert lines(report, "iterations")["test"] == {1: 0, 2: 0, 3: score}
    rungs = trained.result.ladders["seen_n"].rungs
    assert lines(report, "ladders")["Trained N"] == {t: r.accuracy for t, r in rungs.items()}
    assert report.charts[1].trained == [1, 2, 3]


def test_seeds_are_averaged_and_other_tasks_get_what_fits(own_home):
    made_up(lambda rows: rows >= 0, name="parity")
    made_up(lambda rows: rows < 0, name="parity", seed=1)
    report = lab.report("1-2")
    assert [chart.name for chart in report.charts] == ["loss", "digits"]
    assert lines(report, "digits") == {split: {1: 0.5} for split in dataset("parity").scored}
    made_up()
    with pytest.raises(lab.UsageError, match="one dataset"):
        lab.report(1, 3)
    with pytest.raises(lab.UsageError, match=r"\.html"):
        lab.report(1, output="model.py")


def test_pages_stand_alone_and_keep_text_as_text(trained, browser, tmp_path):
    other = made_up(name="e1", label=HOSTILE, file=HOSTILE)
    options = "-o", tmp_path / "two.html", "--png", tmp_path / "charts", "--json"
    made = json.loads(cli("report", trained.id, other.id, *options).stdout)
    assert made["comparisons"][0]["difference"] == pytest.approx(other.accuracy - trained.accuracy)
    assert len(made["pictures"]) == len(made["charts"])
    assert all(imread(picture).std() > 0 for picture in made["pictures"])

    page, asked = browser.new_page(viewport={"width": 360, "height": 740}), []
    page.on("request", lambda request: asked.append(request.url))
    for path, words in [
        (lab.report(trained, output=tmp_path / "one.html").page, "Measures from its Trace"),
        (Path(made["page"]), "<script>alert(1)</script>"),
    ]:
        page.goto(path.as_uri())
        page.evaluate("Promise.all([...document.images].map((image) => image.decode()))")
        assert words in page.inner_text("main")
        assert page.evaluate("[document.scripts.length, document.body.scrollWidth]") == [0, 360]
    assert {url.rpartition("/")[2] for url in asked} == {"one.html", "two.html"}
    found = Axe().run(page, options={"resultTypes": ["violations"], "preload": False})
    assert found.violations_count == 0, found.generate_report()
