"""Templates in which other people's text stays text."""

import re

import jinja2

LADDERS = {"seen_n": "Trained N", "unseen_n": "Unseen N"}


def visible(text: str) -> str:
    """Characters that hide or reorder text, written out: a reviewer sees what Python does."""
    return re.sub(
        "[^\t\n -~]", lambda found: c if (c := found[0]).isprintable() else ascii(c)[1:-1], text
    )


def environment(package: str) -> jinja2.Environment:
    """For that package's templates, and those here."""
    made = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(name) for name in (package, __package__)]),
        autoescape=True,
        auto_reload=False,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made.globals.update(LADDERS=LADDERS)
    made.filters.update(visible=visible, percent="{:.2%}".format, count="{:,}".format)
    return made
