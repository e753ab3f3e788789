"""Tables for spreadsheets."""

import io
from collections.abc import Iterable

from defusedcsv import csv  # a cell that a spreadsheet would run as a formula stays text

from kit.pages.text import plain


def to_csv(names: Iterable[str], rows: Iterable[Iterable[object]]) -> bytes:
    """The text in it is safe to print, since a table often goes to a terminal."""
    writer = csv.writer(text := io.StringIO())
    writer.writerow(names)
    writer.writerows((plain(c) if isinstance(c, str) else c for c in row) for row in rows)
    return text.getvalue().encode("utf-8-sig")  # Excel needs the mark to read UTF-8
