"""Prints findings as a compiler would. This must import quickly, for `kit check --static`."""

from collections.abc import Iterable
from pathlib import Path

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from kit.cli.common import plain
from kit.findings import RULES, Finding, Verdict

_STYLES = {"pass": "bold green", "review": "bold yellow", "reject": "bold red"}
_MEANINGS = {
    "pass": "the checks found no broken rule",
    "review": "it is scored, but stays off the leaderboard until an organiser decides",
    "reject": "it gets no score",
}


def place(name: str, line: int, origin: str) -> str:
    """Formats a file name and line number. For a joined file, it names the line's original file."""
    return plain(
        f"{Path(name).parent / origin} (joined line {line})" if origin else f"{name}:{line}"
    )


def show_findings(console: Console, name: str, findings: Iterable[Finding]) -> None:
    advised = set()
    for finding in findings:
        heading = f"{finding.verdict}[{finding.rule}]", _STYLES[finding.verdict]
        console.print(Text.assemble(heading, (f": {RULES[finding.rule].summary}", "bold")))
        if finding.line:
            where = place(name, finding.line, finding.origin)
            console.print(f"  --> {where}", style="cyan", soft_wrap=True)
            console.print(plain(f"   |  {finding.source}"), soft_wrap=True)
        remarks = {"evidence": finding.message}
        if finding.rule not in advised:
            remarks["instead"] = finding.advice
            advised.add(finding.rule)
        for label, text in remarks.items():
            remark = Text.assemble((f"{label}: ", "cyan"), " ".join(plain(text).split()))
            console.print(Padding(remark, (0, 0, 0, 2), expand=False))
        console.print()


def show_verdict(console: Console, verdict: Verdict, caveat: str = "") -> None:
    heading = f"Verdict: {verdict}", _STYLES[verdict]
    console.print(Text.assemble(heading, f" ({caveat or _MEANINGS[verdict]})"))
