"""Tables for spreadsheets."""

import io
from collections.abc import Iterable

from defusedcsv import csv  # a cell that a spreadsheet would run as a formula stays text


def to_csv(names: Iterable[str], rows: Iterable[Iterable[object]]) -> bytes:
    writer = csv.writer(text := io.StringIO())
    writer.writerow(names)
    writer.writerows(rows)
    return text.getvalue().encode("utf-8-sig")  # Excel needs the mark to read UTF-8
