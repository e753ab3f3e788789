"""Decodes and parses a submitted file, and refuses one that cannot be a submission.

Nothing is executed.
"""

import ast
import warnings
from importlib.util import decode_source

MAX_SOURCE_BYTES = 256 * 1024
MAX_NESTING = 200  # of the syntax tree
_NOT_UTF8 = "the file is not UTF-8 text; save it as UTF-8"


class SourceError(ValueError):
    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


def source_text(source: bytes) -> str:
    """Decodes the file as Python would.

    Raises SourceError if it is too large, empty or not text.
    """
    if len(source) > MAX_SOURCE_BYTES:
        raise SourceError(f"the file is larger than {MAX_SOURCE_BYTES // 1024} KiB")
    if b"\0" in source:
        raise SourceError("the file holds NUL bytes; save it as UTF-8 text")
    try:
        text = decode_source(source)
    except (SyntaxError, UnicodeError, LookupError) as error:
        raise SourceError(_NOT_UTF8) from error
    if not text.strip():
        raise SourceError("the file is empty; `kit new` writes one to start from")
    return text


def parse(text: str) -> ast.Module:
    too_deep = f"the code is nested more than {MAX_NESTING} deep; split the expression or chain"
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
    except SyntaxError as error:
        raise SourceError(f"{type(error).__name__}: {error.msg}", error.lineno) from None
    except UnicodeError:
        raise SourceError(_NOT_UTF8) from None
    except (RecursionError, MemoryError):  # the parser's own limits
        raise SourceError(too_deep) from None
    level: list[ast.AST] = [tree]
    for _ in range(MAX_NESTING):
        level = [child for node in level for child in children(node)]
    if level:
        raise SourceError(too_deep, getattr(level[0], "lineno", None))
    return tree


def children(node: ast.AST) -> list[ast.AST]:
    """Returns a node's children, without contexts and operators.

    It takes a third of the time of `ast.iter_child_nodes`.
    """
    if type(node) in (ast.Name, ast.Constant):
        return []
    found: list[ast.AST] = []
    for field in node._fields:
        value = getattr(node, field)
        if type(value) is list:
            found += [item for item in value if isinstance(item, ast.AST)]
        elif isinstance(value, ast.AST) and value._fields:
            found.append(value)
    return found


def walk(*roots: ast.AST) -> list[ast.AST]:
    nodes = list(roots)
    for node in nodes:
        nodes += children(node)
    return nodes
