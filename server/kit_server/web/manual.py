"""The pages for newcomers: how to enter, the starter model, and the manual in `docs/`."""

import re
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

from fastapi import Request, Response
from fastapi.responses import FileResponse
from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape

from kit import paths
from kit.checks.static.policy import MODULES, PARTLY_ALLOWED
from kit_server.refusal import Refusal
from kit_server.web.forms import Pages
from kit_server.web.site import address, render

# The pages that the table of contents lists first. All other pages of docs/ follow.
SECTIONS = {
    "Entering": ["tutorial", "contract", "rules", "checks", "hard", "contest", "glossary"],
    "Building a model": ["baselines", "methods", "nn", "gpu", "datasets", "recipes"],
    "Measuring it": ["grading", "runs", "sweeps", "reports", "python"],
}
# Replaced by this site's URL in `kit login` commands.
EXAMPLE_ADDRESS = "https://contest.example.org"
router = Pages()


@dataclass(frozen=True)
class Chapter:
    title: str
    body: str  # HTML


@cache
def _files() -> set[str]:
    return {path.name for path in paths.DOCS.iterdir() if path.suffix in (".md", ".png")}


@cache
def _chapter(name: str) -> Chapter:
    """Renders a Markdown page with GitHub's heading anchors, and with links into this site."""
    markdown = MarkdownIt("commonmark").enable("table")
    tokens = markdown.parse((paths.DOCS / f"{name}.md").read_text("utf-8"))
    for token, following in pairwise(tokens):
        if token.type == "heading_open":
            token.attrs["id"] = re.sub(r"[^\w -]", "", following.content.lower()).replace(" ", "-")
        # Column alignment, which the content security policy forbids.
        token.attrs.pop("style", None)
        _relink(following.children or [])
    _, title, _, *rest = tokens
    body = markdown.renderer.render(rest, markdown.options, {})
    body = re.sub(
        r"(?s)<(table|pre)>.*?</\1>", r'<div class="scroll" tabindex="0">\g<0></div>', body
    )
    return Chapter(title.content.replace("`", ""), body)


def _relink(tokens: list[Token]) -> None:
    """Points links between pages at /manual. A link to a file outside docs/ becomes plain text."""
    for link in (token for token in tokens if token.type == "link_open"):
        target = str(link.attrs.pop("href"))
        if not target.startswith("../"):
            link.attrs["href"] = re.sub(r"^([\w-]+)\.md\b", r"/manual/\1", target)


def _starter() -> bytes:
    return paths.baselines()[paths.STARTER].read_bytes()


@router.get("/start")
def start(request: Request) -> Response:
    modules = {"whole": sorted(MODULES - PARTLY_ALLOWED), "partly": sorted(PARTLY_ALLOWED)}
    return render(request, "start.html", season=request.state.board.season, modules=modules)


@router.get("/starter")
def starter(request: Request) -> Response:
    return render(
        request, "starter.html", name=paths.STARTER, lines=_starter().decode().splitlines()
    )


@router.get("/starter/model.py")
def download_starter() -> Response:
    name = {"content-disposition": 'attachment; filename="model.py"'}
    return Response(_starter(), media_type="text/x-python", headers=name)


@router.get("/manual")
def contents(request: Request) -> Response:
    every = {name.removesuffix(".md") for name in _files() if name.endswith(".md")}
    others = sorted(every.difference(*SECTIONS.values()))
    sections = {
        heading: {name: _chapter(name).title for name in names if name in every}
        for heading, names in (SECTIONS | {"More": others}).items()
    }
    return render(request, "contents.html", sections=sections)


@router.get("/manual/{name}")
def chapter(request: Request, name: str) -> Response:
    if name.endswith(".png") and name in _files():
        return FileResponse(paths.DOCS / name)
    if f"{name}.md" not in _files():
        raise Refusal("not_found", "The manual has no such page.")
    found, own = _chapter(name), escape(address(request))
    body = found.body.replace(f"kit login {EXAMPLE_ADDRESS}", f"kit login {own}")
    return render(request, "chapter.html", title=found.title, body=Markup(body))
