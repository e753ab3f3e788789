"""`kit check`"""

from pathlib import Path

from kit.errors import reading


def check(file: Path) -> None:
    """Check a file against the rules, and try it."""
    from kit.checks.source import source_text

    with reading(file):
        source_text(file.read_bytes())
