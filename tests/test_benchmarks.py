import re

from fastapi.routing import iter_route_contexts
from typer.main import get_command

from benchmarks.__main__ import Part
from benchmarks.bench import DOCS
from benchmarks.cases import CONTEST, ROUTES, WORKBENCH
from kit.cli.app import app
from kit.server.contest import open_contest
from kit.server.web.app import create_app
from kit.server.web.site import Options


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


def test_every_part_has_its_place_in_the_docs():
    assert re.findall("<!-- table: (.*) -->", (DOCS / "speed.md").read_text()) == list(Part)
