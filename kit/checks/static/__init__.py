"""The source rules: the checks that read a file without running it."""

import ast

from kit.checks.source import parse, source_text
from kit.checks.static.flow import check_flow
from kit.checks.static.literals import check_literals
from kit.checks.static.names import Names
from kit.checks.static.reachable import reachable
from kit.findings import Finding, presented


def check_source(source: bytes) -> list[Finding]:
    """Returns the findings, ready to show. Raises SourceError if the file is not a submission."""
    text = source_text(source)
    return presented(check_tree(parse(text)), text.split("\n"))


def check_tree(whole: ast.Module) -> list[Finding]:
    tree = reachable(whole)
    names = Names(tree)
    return names.findings + check_literals(tree) + check_flow(tree, names.dotted)
