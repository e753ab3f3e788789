"""Sets up Jinja templates that escape untrusted text."""

import re

import jinja2

LADDERS = {"seen_n": "Trained N", "unseen_n": "Unseen N"}


def visible(text: str) -> str:
    """Escapes characters that hide or reorder text, so that a reviewer sees what Python sees."""
    return re.sub(
        "[^\t\n -~]", lambda found: c if (c := found[0]).isprintable() else ascii(c)[1:-1], text
    )


def environment(package: str) -> jinja2.Environment:
    """Returns a Jinja environment with the templates of `package` and those of `kit.pages`."""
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
