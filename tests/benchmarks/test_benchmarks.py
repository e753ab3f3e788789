import json
import re
import sys

import pytest
from fastapi.routing import iter_route_contexts
from typer.main import get_command

from benchmarks.__main__ import Part
from benchmarks.bench import DOCS
from benchmarks.cases import CONTEST, IN_THE_MANUAL, ROUTES, WORKBENCH
from benchmarks.gpu.__main__ import measure
from benchmarks.gpu.parts import PARTS
from benchmarks.timing import timed
from kit.cli.app import app
from kit_server.contest import open_contest
from kit_server.web.app import create_app
from kit_server.web.site import Options


def commands(command, name="kit"):
    below = getattr(command, "commands", {})
    if not below or command.invoke_without_command:
        yield name
    for word, each in below.items():
        yield from commands(each, f"{name} {word}")


def test_every_command_is_timed():
    every = sorted(commands(get_command(app)), key=len, reverse=True)
    timed = {
        next((name for name in every if f"{case.ours} ".startswith(f"{name} ")), case.ours)
        for case in WORKBENCH + CONTEST
    }
    assert timed == {*every, "kit --help"}


def test_every_route_is_timed(tmp_path, monkeypatch):
    monkeypatch.setenv("KIT_HOME", str(tmp_path))
    every = [
        (method, route.path, route.path_regex)
        for route in iter_route_contexts(create_app(open_contest(), Options()).routes)
        for method in route.methods or ["GET"]  # a mount has none
        if method != "HEAD"
    ]

    def reached(case):
        method, path, *_ = re.split("[ ?]", case.ours)
        return next(route for route in every if route[0] == method and route[2].match(path))

    assert set(map(reached, ROUTES)) == set(every)


def test_the_manual_shows_only_cases_that_exist():
    assert {case.ours for case in WORKBENCH + ROUTES + CONTEST} >= IN_THE_MANUAL


def test_every_part_has_its_place_in_the_docs():
    tables = re.findall("<!-- table: (.*) -->", (DOCS / "speed.md").read_text())
    assert sorted(tables) == sorted(Part)


def test_the_gpu_benchmark_measures_every_part_and_writes_the_docs(tmp_path):
    page = "".join(f"<!-- table: gpu-{name} -->\n\n" for name in PARTS)
    assert re.findall("<!--.*", (DOCS / "gpu.md").read_text()) == re.findall("<!--.*", page)
    (tmp_path / "gpu.md").write_text(page)
    options = "--device", "cpu", "--docs", tmp_path, "--output", tmp_path / "gpu.json"
    timed(sys.executable, "-m", "benchmarks.gpu", *options, cwd=DOCS.parent)
    parts = json.loads((tmp_path / "gpu.json").read_text())["parts"]
    assert {name: len(part["rows"]) for name, part in parts.items()} == dict.fromkeys(PARTS, 1)
    assert parts["grade"]["rows"][0]["Verdict"] == "pass"
    assert parts["rules"]["rows"] == [{"Passed": 1, "Failed": 0, "Skipped": 0}]
    assert parts["speed"]["rows"][0]["Bare loop"] > 0
    assert (tmp_path / "gpu.md").read_text().count("-->\n| ") == len(PARTS)


@pytest.mark.parametrize(
    ("ending", "error"), [("sleep 60", "OutOfTime"), ("false", "false failed")]
)
def test_a_part_of_the_gpu_benchmark_that_hangs_or_fails_keeps_its_rows(ending, error):
    def part():
        yield {"first": 1}
        timed(*ending.split())

    errors = []
    assert measure(part, errors, 1) == [{"first": 1}]
    assert [error in text for text in errors] == [True]
