"""Makes untrusted text safe to print. This module is quick to import."""

import re

# Control characters other than tab and newline, and characters that reorder text.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")


def plain(text: str) -> str:
    """Replaces the characters that could move the cursor, recolour a terminal or set its title."""
    return _CONTROL.sub("?", text.replace("\r\n", "\n").replace("\r", "\n"))


def as_on_a_terminal(output: str) -> str:
    """Drops colour codes, and keeps only the last state of a line that a progress bar redrew."""
    lines = _ESCAPE.sub("", output).split("\n")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)
