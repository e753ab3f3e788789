"""Changes a file's top-level constants by editing its text, so that the result can be submitted.

A constant is a top-level name, or a field of a top-level dataclass: `CFG.width` for an instance,
and `Config.width` for the default in the class.

The rest of the file is preserved exactly: comments, line numbers, line endings and the encoding.
"""

import ast
import difflib
import io
import re
import tokenize
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import TypeGuard

from kit.checks.source import SourceError, parse, source_text
from kit.errors import UsageError
from kit.lab.edits import Edit, Text
from kit.lab.ranges import Range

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
        self._classes = {c.name: c for c in self._tree.body if _is_dataclass(c)}

    def texts(self) -> dict[str, str]:
        """Returns the normalised source of each top-level assignment and dataclass, by name."""
        return {name: ast.unparse(node) for name, node in (self._nodes | self._classes).items()}

    def require(self, name: str) -> ast.expr:
        """Returns the expression that sets a constant.

        Raises UsageError unless editing that one expression would change what the file uses.
        """
        if name not in self._values:
            known = {known.upper(): known for known in self._values if known != "SUBMISSION"}
            close = difflib.get_close_matches(name.upper(), known, 1)
            hint = f"It has {', '.join(known.values()) or 'none'}"
            hint = f"Did you mean {known[close[0]]}?" if close else hint
            raise UsageError(f"the file has no top-level constant {name}. {hint}")
        owner, _, field = name.partition(".")
        nodes = list(ast.walk(self._tree))
        members = [n for n in nodes if isinstance(n, ast.Attribute) and n.attr == field]
        stored = any(ast.unparse(n) == name and not isinstance(n.ctx, ast.Load) for n in members)
        if stored or list(_bindings(self._tree)).count(owner) > 1:
            raise UsageError(f"the file sets {name} more than once, so it is not a constant")
        read = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)}
        whole = re.search(rb"\b(asdict|astuple|vars|__dict__|getattr)\b", self.source)
        if owner not in read or (field and not (members or whole)):
            raise UsageError(f"nothing in the file reads {name}, so changing it would do nothing")
        for call in nodes if owner in self._classes else ():
            if self._class_of(call) == owner and field in self._arguments(call):
                raise UsageError(f"a call of {owner} gives its own {field}, so {name} is not used")
        return self._values[name]

    @cached_property
    def _values(self) -> dict[str, ast.expr]:
        """Maps every constant to the expression that currently sets it."""
        found = dict(self._nodes)
        for name in self._classes:
            found |= {f"{name}.{f}": value for f, value in self._fields(name).items() if value}
        for name, call in self._nodes.items():
            if cls := self._class_of(call):
                fields = self._fields(cls) | self._arguments(call)
                found |= {f"{name}.{f}": value for f, value in fields.items() if value}
        return found

    def _class_of(self, node: ast.AST) -> str | None:
        """Returns the name of the dataclass that this node calls, if it calls one."""
        match node:
            case ast.Call(ast.Name(name)) if name in self._classes:
                return name
        return None

    def _fields(self, name: str) -> dict[str, ast.expr | None]:
        """Returns a dataclass's own fields in order, with their defaults."""
        lines = (line for line in self._classes[name].body if isinstance(line, ast.AnnAssign))
        return {ast.unparse(line.target): line.value for line in lines}

    def _arguments(self, call: ast.AST) -> dict[str, ast.expr]:
        """Returns the arguments of a call to a dataclass, by field name."""
        assert isinstance(call, ast.Call)
        given = dict(zip(self._fields(ast.unparse(call.func)), call.args, strict=False))
        return given | {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}

    def _edit(self, text: Text, name: str, new: str) -> Edit | None:
        node, (owner, _, field) = self.require(name), name.partition(".")
        call = self._nodes.get(owner) if field else None
        if new == ast.unparse(node):
            return None
        if isinstance(call, ast.Call):
            unpacks = any(isinstance(a, ast.Starred) for a in call.args)
            unpacks |= not all(keyword.arg for keyword in call.keywords)
            if unpacks or (call.args and self._classes[ast.unparse(call.func)].bases):
                raise UsageError(f"to change {name}, give the arguments of {owner} as NAME=VALUE")
            if field not in self._arguments(call):
                return _new_argument(text, call, f"{field}={new}")
        return text.span(node), _in_place_of(text.at(text.span(node)), new)

    def read(self, setting: str) -> tuple[str, list[object] | Range]:
        """Parses `NAME=1,2` or `NAME=1..9`. Strings need no quotes, since a shell removes them."""
        name, equals, text = (part.strip() for part in setting.partition("="))
        if not (equals and text):
            raise UsageError(f"--set takes NAME=VALUE, such as WIDTH=64, not {setting}")
        words = isinstance(getattr(self.require(name), "value", None), str)
        if not words and (span := Range.parse(text)):
            return name, span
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
        encoding, _ = tokenize.detect_encoding(io.BytesIO(self.source).readline)
        if not (fields := [name for name in values if "." in name]) or len(values) == 1:
            text = Text(self.source.decode(encoding))
            edits = [self._edit(text, name, literal(name, v)) for name, v in values.items()]
            return text.edited(filter(None, edits)).encode(encoding, "backslashreplace")
        first = fields[0]  # one at a time, since several may each add an argument to one call
        rest = {name: value for name, value in values.items() if name != first}
        return Constants(self.rewritten({first: values[first]})).rewritten(rest)


def literal(name: str, value: object) -> str:
    """Returns the value as a Python literal. Raises UsageError if it cannot be written as one."""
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


def _is_dataclass(node: ast.stmt) -> TypeGuard[ast.ClassDef]:
    decorators = node.decorator_list if isinstance(node, ast.ClassDef) else []
    return any(re.match(r"(\w+\.)?dataclass\b", ast.unparse(d)) for d in decorators)


def _new_argument(text: Text, call: ast.Call, argument: str) -> Edit:
    end = text.span(call)[1] - 1  # the closing bracket
    given: list[ast.expr | ast.keyword] = [*call.args, *call.keywords]
    if given:
        after = text.at((max(text.span(node)[1] for node in given), end))
        argument = argument if b"," in re.sub(rb"#.*", b"", after) else f", {argument}"
    return (end, end), argument.encode()


def _bindings(node: ast.AST, *, top: bool = True) -> Iterator[str]:
    """Yields a global's name once for each place that sets it."""
    if isinstance(node, ast.Global):
        yield from node.names
    elif top and isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
        yield node.id
    for child in ast.iter_child_nodes(node):
        yield from _bindings(child, top=top and not isinstance(node, _SCOPES))


def _in_place_of(old: bytes, new: str) -> bytes:
    """Returns the replacement for an expression, keeping the old one's line breaks and comments."""
    endings = re.findall(rb"\r\n?|\n", old)
    if not endings:
        return new.encode()
    tokens = tokenize.generate_tokens(io.StringIO(f"({old.decode()})", None).readline)
    comments = {t.start[0]: f"  {t.string}" for t in tokens if t.type == tokenize.COMMENT}
    rest = (comments.get(line, "").encode() + ending for line, ending in enumerate(endings, 1))
    return b"(" + new.encode() + b"".join(rest) + b")"
