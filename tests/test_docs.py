"""The manual's examples work, and its tables are whole."""

import re
from typing import get_args

import pytest
from helpers import ROOT, SANDBOXED, run
from reference import load_text

from kit.judge.result import Code, Result

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language):
    fence = re.compile(f"```{language}\n(.*?)```", re.S)
    return [
        pytest.param(b, id=page.name) for page in PAGES for b in fence.findall(page.read_text())
    ]


@pytest.mark.parametrize("source", blocks("python"))
def test_example_models_are_scored(source):
    assert run(source.encode(), SANDBOXED, steps=3).status == "scored"


@pytest.mark.parametrize("recipe", blocks("toml"))
def test_example_recipes_build(recipe, tmp_path):
    (tmp_path / "key").write_text("ab" * 16)
    key_file = tmp_path / "key" if '"hard-v2"' in recipe else None
    assert load_text(tmp_path, recipe, key_file=key_file).scored


def test_every_error_code_and_result_field_is_documented():
    page = (ROOT / "docs/grading.md").read_text()
    assert [
        name for name in [*get_args(Code), *Result.model_fields] if f"`{name}`" not in page
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        text = (page.parent / path if path else page).read_text(errors="replace")
        headings = [re.sub(r"[^\w -]", "", h.lower()) for h in re.findall("^#+ (.*)", text, re.M)]
        assert not anchor or anchor in [h.replace(" ", "-") for h in headings]
