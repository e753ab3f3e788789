"""Joins a file and the user's own modules that it imports into the one file that is submitted.

The checks must be able to read the result, so it is plain code with no loader. Each module's text
replaces its first import, and `layers.Block` becomes `Block`. All the files then share one
namespace, so a global is renamed, for example to `layers_WIDTH`, if another file uses the same name
for something else. Comments record where each line came from: see `kit.markers`.

Blocks that never run during grading, such as a `__main__` guard, are dropped. Nothing is executed.
If joining would change what the code does, it raises UsageError.
"""

import ast
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, NoReturn

from kit import markers
from kit.checks.source import MAX_SOURCE_BYTES, SourceError, parse, source_text, walk
from kit.checks.static.policy import MODULES
from kit.errors import UsageError
from kit.lab.edits import Edit, Text
from kit.lab.scopes import Use, global_uses, name_set_by

MAX_FILES = 64
_NEVER_RUN = ("__name__ == '__main__'", "TYPE_CHECKING", "typing.TYPE_CHECKING")
Import = ast.Import | ast.ImportFrom


def joined(source: bytes, path: Path) -> bytes:
    """Returns the joined source, or the source unchanged if it imports no module beside `path`."""
    try:
        text = source_text(source)
        tree = parse(text)
    except SourceError:
        return source  # the judge will report what is wrong with it
    main = _Module("__main__", Path(path.name), text, tree)
    return _Joiner(path.parent, main).joined() or source


class _Module:
    def __init__(self, name: str, path: Path, text: str, tree: ast.Module) -> None:
        self.name, self.path, self.text, self.tree = name, path, Text(text), tree
        self.uses: list[Use] = []
        self.sets = defaultdict[str, list[ast.AST]](list)  # the places that set each global
        # The imports of each global from a user's module.
        self.links = defaultdict[str, list[_Link]](list)
        self.inlined: dict[
            ast.stmt, list[_Module]
        ] = {}  # statements to drop, and what replaces each

    def refuse(self, node: ast.AST, reason: str) -> NoReturn:
        raise UsageError(
            f"{self.path}:{getattr(node, 'lineno', 1)}: cannot join the files: {reason}"
        )


class _Variable(NamedTuple):
    module: _Module
    name: str


class _Link(NamedTuple):
    statement: Import
    target: _Module | _Variable


class _Joiner:
    def __init__(self, folder: Path, main: _Module) -> None:
        self.folder, self.main, self.modules = folder, main, {main.name: main}
        self.names: dict[_Variable, str] = {}  # each variable's name in the joined file
        self.futures: set[str] = set()

    def joined(self) -> bytes | None:
        running = (statement for statement in self.main.tree.body if not _never_runs(statement))
        if not any(map(self._is_own, walk(*running))):
            return None
        self._follow_imports(self.main)
        reads = {module: list(self._references(module)) for module in self.modules.values()}
        self._choose_names(reads)
        body = self._written(self.main, reads)
        futures = [f"from __future__ import {name}" for name in sorted(self.futures)]
        return "\n".join([markers.HEADER, *futures, body]).encode()

    # Finding the modules

    def _find(self, name: str) -> Path | None:
        """Returns the path of one of the user's modules, or None if there is none with this name.

        A library's name always means the library, as it does in the sandbox.
        """
        parts = name.split(".")
        if not name or parts[0] in MODULES or parts[0] in sys.stdlib_module_names:
            return None
        for path in (Path(*parts, "__init__.py"), Path(*parts).with_suffix(".py")):
            if (self.folder / path).is_file():
                return path
        return (
            Path(*parts, "__init__.py") if any(self.folder.glob(f"{Path(*parts)}/*.py")) else None
        )

    def _is_own(self, node: ast.AST) -> bool:
        if isinstance(node, ast.ImportFrom):
            return bool(node.level or self._find(node.module or ""))
        return isinstance(node, ast.Import) and any(self._find(a.name) for a in node.names)

    def _follow_imports(self, module: _Module) -> None:
        for statement in module.tree.body:
            if isinstance(statement, ast.ImportFrom) and statement.module == "__future__":
                self.futures |= {alias.name for alias in statement.names}
                module.inlined[statement] = []
            elif isinstance(statement, Import) and self._is_own(statement):
                module.inlined[statement] = []
                self._link(module, statement)
            elif _never_runs(statement):
                module.inlined[statement] = []
            else:
                for node in filter(self._is_own, walk(statement)):
                    module.refuse(node, "move this import to the top level of the file")
        left_out = set(walk(*module.inlined))
        module.uses = [use for use in global_uses(module.tree) if use.node not in left_out]
        for use in module.uses:
            if use.name == "*":
                module.refuse(use.node, "list the names that this line imports, in place of *")
            if use.sets:
                module.sets[use.name].append(use.node)

    def _link(self, module: _Module, statement: Import) -> None:
        def load(name: str) -> _Module:
            if "." in name:
                load(name.rpartition(".")[0])
            if name not in self.modules:
                self.modules[name] = found = self._read(name, module, statement)
                module.inlined[statement].append(found)
                self._follow_imports(found)
            return self.modules[name]

        if isinstance(statement, ast.Import):
            for alias in statement.names:
                if not self._find(alias.name):
                    module.refuse(statement, f"import {alias.name} on a line of its own")
                whole, name = load(alias.name), name_set_by(alias) or ""
                module.links[name].append(_Link(statement, whole if alias.asname else load(name)))
            return
        package = module.path.parts[: -statement.level] if statement.level else ()
        if statement.level and not package:
            module.refuse(statement, "this file is in no package, so leave out the leading dot")
        source = load(".".join(filter(None, [*package, statement.module])))
        for alias in statement.names:
            for name in _exported(source) if alias.name == "*" else [alias.name]:
                defined = name in source.sets or name in source.links
                is_module = not defined and self._find(f"{source.name}.{name}")
                target = load(f"{source.name}.{name}") if is_module else _Variable(source, name)
                module.links[alias.asname or name].append(_Link(statement, target))

    def _read(self, name: str, importer: _Module, statement: Import) -> _Module:
        if not (path := self._find(name)):
            importer.refuse(statement, f"there is no module {name}")
        if path == self.main.path:
            importer.refuse(statement, f"it imports {path}. Move what both need to a third file")
        if len(self.modules) == MAX_FILES:
            importer.refuse(statement, f"there are more than {MAX_FILES} of them")
        data = b""
        if (self.folder / path).exists():  # a package needs no __init__.py
            with (self.folder / path).open("rb") as file:
                data = file.read(MAX_SOURCE_BYTES + 1)
        try:
            text = source_text(data) if data.strip(b"\xef\xbb\xbf \t\r\n") else ""
            return _Module(name, path, text, parse(text))
        except SourceError as error:
            raise UsageError(f"{path}:{error.line or 1}: {error}") from None

    # Resolving names

    def _resolve(self, target: _Module | _Variable, depth: int = 0) -> _Module | _Variable | None:
        """Follows imports back to the definition, unless that would change what the code does."""
        if isinstance(target, _Module):
            return target
        module, name = target
        if name not in module.links or depth > MAX_FILES:
            return target if name in module.sets else self.modules.get(f"{module.name}.{name}")
        found = {self._resolve(link.target, depth + 1) for link in module.links[name]}
        if len(found) == 1 and name not in module.sets:
            [only] = found
            if not isinstance(only, _Variable):
                return only
            places = only.module.sets.get(only.name, [])
            if only.name == name and not any(isinstance(p, ast.Global) for p in places):
                return only
        return target  # it stays a separate global, and the import becomes an assignment to it

    def _references(self, module: _Module) -> Iterator[tuple[Use, _Variable | None]]:
        """Yields each use of a global with the variable that it refers to, or None for a built-in.

        `layers.Block` counts as one use.
        """
        owners = {n.value: n for n in walk(module.tree) if isinstance(n, ast.Attribute)}
        for use in module.uses:
            node, found = use.node, self._resolve(_Variable(module, use.name))
            if use.name not in module.sets and use.name not in module.links:
                found = None
            while isinstance(found, _Module):
                if not (isinstance(node, ast.expr) and (member := owners.get(node))):
                    module.refuse(node, f"use the module {found.name} only as {found.name}.NAME")
                if not isinstance(member.ctx, ast.Load):
                    module.refuse(node, f"set {member.attr} in {found.path}, or with --set")
                owner, node, found = found, member, self._resolve(_Variable(found, member.attr))
                if not found:
                    module.refuse(node, f"{owner.path} does not define {member.attr}")
            yield use._replace(node=node), found

    def _choose_names(self, reads: dict[_Module, list[tuple[Use, _Variable | None]]]) -> None:
        """Chooses each global's name in the joined file. In a clash, the main file's wins."""
        every = [pair for pairs in reads.values() for pair in pairs]
        meanings: dict[str, object] = {use.name: None for use, found in every if not found}
        hidden = {found for use, found in every if found and found.name in use.locals}
        words = {w for m in reads for w in re.findall(r"\w+", m.text.data.decode())}
        for module in reads:
            for name in module.sets | module.links:
                if self._resolve(variable := _Variable(module, name)) != variable:
                    continue
                meaning = _library_member(variable) or variable
                if variable in hidden or meanings.setdefault(name, meaning) != meaning:
                    name = f"{module.name.replace('.', '_').strip('_')}_{name}"
                    while name in words:
                        name += "_"
                    words.add(name)
                self.names[variable] = name

    # Writing

    def _written(
        self, module: _Module, reads: dict[_Module, list[tuple[Use, _Variable | None]]]
    ) -> str:
        edits = [edit for use, found in reads[module] if (edit := self._edit(module, use, found))]
        file = re.sub(r"[^\w ()./-]", "?", module.path.as_posix())
        for statement, blocks in module.inlined.items():
            span = module.text.span(statement)
            lines = [self._written(block, reads) for block in blocks if block.tree.body]
            lines += [markers.marker(file, statement.end_lineno or 1)]
            code = "; ".join(self._assignments(module, statement))
            followed = re.compile(rb"[ \t]*;").match(module.text.data, span[1])
            lines += [
                code or ("pass" if followed else f"# {ast.unparse(statement).splitlines()[0]}")
            ]
            edits.append((span, "\n".join([""] * bool(statement.col_offset) + lines).encode()))
        return f"{markers.marker(file, 1)}\n{module.text.edited(edits)}"

    def _assignments(self, module: _Module, statement: ast.stmt) -> Iterator[str]:
        for name, links in module.links.items():
            for target in (link.target for link in links if link.statement is statement):
                found, own = self._resolve(target), self.names.get(_Variable(module, name))
                if not found:
                    assert isinstance(target, _Variable)
                    module.refuse(statement, f"{target.module.path} does not define {target.name}")
                if own and isinstance(found, _Module):
                    module.refuse(
                        statement, f"the file gives the name {name} to something else too"
                    )
                if own and isinstance(found, _Variable):
                    yield f"{own} = {self.names[found]}"

    def _edit(self, module: _Module, use: Use, variable: _Variable | None) -> Edit | None:
        node, text, new = use.node, module.text, self.names[variable] if variable else use.name
        if isinstance(node, ast.Attribute):
            old = text.at(span := text.span(node))
            if old.startswith(use.name.encode()) and old.endswith(node.attr.encode()):
                breaks = "\n" * old.count(b"\n")
                return span, (f"({new}{breaks})" if breaks else new).encode()
        elif new == use.name:
            return None
        elif isinstance(node, ast.alias):
            if node.asname or "." not in node.name:
                return text.span(node), f"{node.name} as {new}".encode()
        elif isinstance(node, ast.Name | ast.FunctionDef | ast.ClassDef | ast.Global):
            word = re.compile(rb"(?<![\w\x80-\xff])%b(?![\w\x80-\xff])" % use.name.encode())
            if found := word.search(text.data, *text.span(node)):
                return found.span(), new.encode()
        module.refuse(node, f"{use.name} cannot be renamed here. Give it a name of its own")


def _never_runs(statement: ast.stmt) -> bool:
    if not isinstance(statement, ast.If) or statement.orelse:
        return False
    return ast.unparse(statement.test) in _NEVER_RUN


def _exported(module: _Module) -> list[str]:
    """Returns the names that `import *` takes from a module."""
    for statement in module.tree.body:
        match statement:
            case ast.Assign([ast.Name("__all__")], ast.List(items) | ast.Tuple(items)):
                return [str(item.value) for item in items if isinstance(item, ast.Constant)]
    return [name for name in module.sets | module.links if not name.startswith("_")]


def _library_member(variable: _Variable) -> str | None:
    """Returns a dotted name such as "torch.nn", if the global is only ever imported as that."""
    module, name = variable
    found: dict[ast.AST, str] = {}
    for statement in module.tree.body:
        if isinstance(statement, ast.ImportFrom):
            found |= {alias: f"{statement.module}.{alias.name}" for alias in statement.names}
        elif isinstance(statement, ast.Import):
            found |= {alias: alias.name if alias.asname else name for alias in statement.names}
    meanings = {found.get(place) for place in module.sets.get(name, [])}
    return meanings.pop() if len(meanings) == 1 and name not in module.links else None
