"""Writes CSV that is safe to open in a spreadsheet."""

import io
from collections.abc import Iterable

from defusedcsv import csv  # escapes cells that a spreadsheet would run as formulas

from kit.pages.text import plain


def to_csv(names: Iterable[str], rows: Iterable[Iterable[object]]) -> bytes:
    """Returns the table as CSV. Control characters are replaced, since it may go to a terminal."""
    writer = csv.writer(text := io.StringIO())
    writer.writerow(names)
    writer.writerows((plain(c) if isinstance(c, str) else c for c in row) for row in rows)
    return text.getvalue().encode("utf-8-sig")  # Excel needs the BOM to read UTF-8
