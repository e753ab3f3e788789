"""Findings, laid out as a compiler would. `kit check --static` imports nothing slower than this."""

from collections.abc import Iterable

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from kit.cli.common import plain
from kit.findings import RULES, Finding, Verdict

_STYLES = {"pass": "bold green", "review": "bold yellow", "reject": "bold red"}
_MEANINGS = {
    "pass": "no rule is broken that the checks can see",
    "review": "it is scored, but stays off the public board until an organiser decides",
    "reject": "it gets no score",
}


def show_findings(console: Console, name: str, findings: Iterable[Finding]) -> None:
    advised = set()
    for finding in findings:
        heading = f"{finding.verdict}[{finding.rule}]", _STYLES[finding.verdict]
        console.print(Text.assemble(heading, (f": {RULES[finding.rule].summary}", "bold")))
        if finding.line:
            console.print(plain(f"  --> {name}:{finding.line}"), style="cyan", soft_wrap=True)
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
