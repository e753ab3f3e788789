"""The manual's commands as written, but for their length."""

import json
import re
import shlex
from pathlib import Path

from benches import cli
from helpers import ROOT

from benchmarks.server_setup import Served
from kit import lab

INVESTIGATION = "kit grade digit_step"  # its first command


def examples(page, language):
    return "".join(re.findall(f"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S))


def test_from_kit_new_to_kit_submit(own_home, monkeypatch):
    script = re.sub(
        r"--steps \d+ --seeds \d+",
        "--steps 2 --seeds 1 --threads 1",
        examples("docs/tutorial.md", "sh").partition(INVESTIGATION)[0],
    )
    script = script.replace("kit grade", "kit grade --no-checks")  # the sweep makes them
    monkeypatch.delenv("KIT_SERVER", raising=False)
    with Served(own_home) as server:
        key = json.loads(cli("admin", "user", "add", "ada", "--json").stdout)["api_key"]
        monkeypatch.setenv("KIT_API_KEY", key)
        for line in script.replace("https://contest.example.org", server.url).splitlines():
            done = cli(*shlex.split(line)[1:])
            assert done.exit_code == 0, (line, done.output)
    assert "tuned" in done.stdout
    assert "B: tuned" in Path("report.html").read_text()
    tuned, *trials, _ = lab.runs()
    assert tuned.sha256 in {trial.sha256 for trial in trials}
    assert [(trial.verdict, trial.result.check.projection) for trial in trials] == [
        ("pass", None)
    ] * 2


def test_the_investigation(own_home, capsys):
    script = "".join(examples("docs/tutorial.md", "sh").partition(INVESTIGATION)[1:])
    script = re.sub(r"--(steps|validate|trials) \d+", r"--\1 1", script)
    for line in script.splitlines():
        done = cli(*shlex.split(line)[1:], "--no-checks", "--threads", 1)
        assert done.exit_code == 0, (line, done.output)
    exec(examples("docs/tutorial.md", "py"), {})
    assert re.fullmatch(r"\d+ of 702\n\d+ of 467\n", capsys.readouterr().out)


def test_the_python_example(own_home, capsys):
    exec(
        examples("docs/python.md", "py").replace("steps=500", "steps=2, threads=1, no_checks=True")
    )
    assert "1 digit_step WIDTH=128" in capsys.readouterr().out
    assert [(run.dataset, run.status) for run in lab.runs()] == [
        ("e1", "scored"),
        ("easy", "scored"),
    ]
