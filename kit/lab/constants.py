"""Changes a file's top-level constants in its text, so that the result is a file to submit.

Everything else keeps its bytes: comments, line numbers, line endings and the encoding.
"""

import ast
import difflib
import io
import re
import tokenize
from collections.abc import Iterator, Mapping
from contextlib import suppress

from kit.checks.source import SourceError, parse, source_text
from kit.errors import UsageError

_WORDS = {"true": "True", "false": "False", "none": "None", "inf": "1e999"}
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda, ast.comprehension)


class Constants:
    def __init__(self, source: bytes) -> None:
        self.source = source
        try:
            self._tree = parse(source_text(source))
        except SourceError as error:
            raise UsageError(f"{f'line {error.line}: ' if error.line else ''}{error}") from None
        self._nodes = dict(pair for line in self._tree.body for pair in _assigned(line))

    def texts(self) -> dict[str, str]:
        """Each one's value, written in a standard way."""
        return {name: ast.unparse(node) for name, node in self._nodes.items()}

    def require(self, name: str) -> ast.expr:
        """Its value, if changing that one place would change the constant."""
        if name not in self._nodes:
            known = {known.upper(): known for known in self._nodes if known != "SUBMISSION"}
            close = difflib.get_close_matches(name.upper(), known, 1)
            hint = f"It has {', '.join(known.values()) or 'none'}"
            hint = f"Did you mean {known[close[0]]}?" if close else hint
            raise UsageError(f"the file has no top-level constant {name}. {hint}")
        if list(_bindings(self._tree)).count(name) > 1:
            raise UsageError(f"the file sets {name} more than once, so it is not a constant")
        names = (node for node in ast.walk(self._tree) if isinstance(node, ast.Name))
        if not any(node.id == name and isinstance(node.ctx, ast.Load) for node in names):
            raise UsageError(f"nothing in the file reads {name}, so changing it would do nothing")
        return self._nodes[name]

    def read(self, setting: str) -> tuple[str, list[object]]:
        """`NAME=1,2` from a command line. A shell removes quotes, so a word can be a string."""
        name, equals, text = (part.strip() for part in setting.partition("="))
        if not (equals and text):
            raise UsageError(f"--set takes NAME=VALUE, such as WIDTH=64, not {setting}")
        words = isinstance(getattr(self.require(name), "value", None), str)
        if words and not set(text) & set("'\""):
            return name, [None if w.strip() == "None" else w.strip() for w in text.split(",")]
        with suppress(SyntaxError, ValueError, TypeError, RecursionError):
            listed = ast.parse(f"[{text}]", mode="eval").body
            if isinstance(listed, ast.List) and listed.elts:
                values = (_WORDS.get(ast.unparse(node).lower(), node) for node in listed.elts)
                return name, list(map(ast.literal_eval, values))
        raise UsageError(
            f"{name}={text} is not Python values with commas between, such as 64,1e-3,True,'text'"
        )

    def rewritten(self, values: Mapping[str, object]) -> bytes:
        changes = [(self.require(name), literal(name, value)) for name, value in values.items()]
        encoding, _ = tokenize.detect_encoding(io.BytesIO(self.source).readline)
        text = self.source.decode(encoding).encode()  # the tree counts columns in UTF-8 bytes
        starts = [0, *(match.end() for match in re.finditer(rb"\r\n?|\n", text))]
        for node, new in sorted(changes, key=lambda c: (-c[0].lineno, -c[0].col_offset)):
            if new != ast.unparse(node):
                assert node.end_lineno and node.end_col_offset is not None
                first = starts[node.lineno - 1] + node.col_offset
                last = starts[node.end_lineno - 1] + node.end_col_offset
                text = text[:first] + _in_place_of(text[first:last], new) + text[last:]
        return text.decode().encode(encoding, "backslashreplace")


def literal(name: str, value: object) -> str:
    """The value as Python source."""
    try:
        plain = value.tolist() if hasattr(value, "tolist") else value  # from NumPy
        text = "1e999" if plain == float("inf") else repr(plain)
        ast.literal_eval(tree := ast.parse(text, mode="eval"))
    except (ValueError, SyntaxError, RecursionError):
        raise UsageError(
            f"{name} must be a number, a string, a bool, None, or a tuple, list or dict of those"
        ) from None
    return ast.unparse(tree)


def _assigned(line: ast.stmt) -> Iterator[tuple[str, ast.expr]]:
    match line:
        case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value) if value:
            yield name, value
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
            if not any(isinstance(part, ast.Starred) for part in (*targets, *values)):
                pairs = zip(targets, values, strict=True)
                yield from ((t.id, value) for t, value in pairs if isinstance(t, ast.Name))


def _bindings(node: ast.AST, *, top: bool = True) -> Iterator[str]:
    """A name for each place that sets a global."""
    if isinstance(node, ast.Global):
        yield from node.names
    elif top and isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
        yield node.id
    for child in ast.iter_child_nodes(node):
        yield from _bindings(child, top=top and not isinstance(node, _SCOPES))


def _in_place_of(old: bytes, new: str) -> bytes:
    """A value that took several lines leaves them behind, with their comments."""
    endings = re.findall(rb"\r\n?|\n", old)
    if not endings:
        return new.encode()
    tokens = tokenize.generate_tokens(io.StringIO(f"({old.decode()})", None).readline)
    comments = {t.start[0]: f"  {t.string}" for t in tokens if t.type == tokenize.COMMENT}
    rest = (comments.get(line, "").encode() + ending for line, ending in enumerate(endings, 1))
    return b"(" + new.encode() + b"".join(rest) + b")"
