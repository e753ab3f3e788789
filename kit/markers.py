"""The comments in a joined file that say which of the user's files each line came from."""

import re
from collections.abc import Sequence

HEADER = "# Joined by the kit from several files. Each `from-file` comment says which comes next."
_MARKER = re.compile(r"# from-file (.{1,300}):([0-9]{1,9})")


def marker(file: str, line: int) -> str:
    """Returns the comment that gives the original file and line of the line after it."""
    return f"# from-file {file}:{line}"


def main_file(lines: Sequence[str]) -> str | None:
    """Returns the name of the file that imported the others, or None if it was not joined."""
    found = filter(None, map(_MARKER.fullmatch, lines if HEADER in lines[:1] else ()))
    return next((match[1] for match in found), None)


def locate(lines: Sequence[str], line: int) -> tuple[str, int] | None:
    """Returns the file and line that a line came from, or None if the file was not joined."""
    if HEADER in lines[:1]:
        for above in reversed(range(min(line - 1, len(lines)))):
            if found := _MARKER.fullmatch(lines[above]):
                return found[1], int(found[2]) + line - above - 2
    return None


def origin(lines: Sequence[str], line: int | None) -> str:
    """Returns text such as "layers.py:12", or "" if the file was not joined."""
    place = locate(lines, line or 0)
    return "{}:{}".format(*place) if place else ""
