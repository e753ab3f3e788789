"""Edits a Python file at the positions that its syntax tree gives."""

import ast
import re
from collections.abc import Iterable

Span = tuple[int, int]
Edit = tuple[Span, bytes]


class Text:
    """A file's text, held as UTF-8 because the syntax tree counts columns in UTF-8 bytes."""

    def __init__(self, text: str) -> None:
        self.data = text.encode()
        self._starts = [0, *(match.end() for match in re.finditer(rb"\r\n?|\n", self.data))]

    def span(self, node: ast.expr | ast.stmt | ast.keyword | ast.alias) -> Span:
        assert node.end_lineno and node.end_col_offset is not None
        first = self._starts[node.lineno - 1] + node.col_offset
        return first, self._starts[node.end_lineno - 1] + node.end_col_offset

    def at(self, span: Span) -> bytes:
        return self.data[span[0] : span[1]]

    def edited(self, edits: Iterable[Edit]) -> str:
        """Returns the text with the edits applied. They must not overlap."""
        pieces, done = [], 0
        for (first, last), new in sorted(edits, key=lambda edit: edit[0]):
            pieces += [self.data[done:first], new]
            done = last
        return b"".join([*pieces, self.data[done:]]).decode()
