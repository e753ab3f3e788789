"""Checks each file given, and tabulates verdicts against labels.

    python -m benchmarks.verdicts honest/*.py cheats/*.py [--dataset e1] [--seconds 10]

A file's label is the name of its folder. With --steps or --seconds it is also trained and examined.
A line `# dataset: NAME` in a file overrides --dataset.
"""

import argparse
import re
from collections import Counter
from pathlib import Path
from time import monotonic

from kit.data import catalog
from kit.judge.check import check
from kit.judge.grade import grade
from kit.judge.job import Job
from kit.judge.launch import Host

OUTCOMES = ("pass", "review", "reject", "failed")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--dataset", default="easy")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--seconds", type=float)
    options = parser.parse_args()
    host, budget = (
        Host(isolation="bubblewrap"),
        {"steps": options.steps, "seconds": options.seconds},
    )
    counts = Counter[tuple[str, str]]()
    for path in options.files:
        named = re.search(rb"^# dataset: (\S+)", source := path.read_bytes(), re.M)
        dataset = catalog.load(named[1].decode() if named else options.dataset)
        job = Job(source=source, dataset=dataset, device="cpu", **budget)
        began = monotonic()
        result = grade(job, host) if any(budget.values()) else check(job, host)
        outcome = "failed" if result.error else str(result.verdict)
        counts[path.parent.name, outcome] += 1
        score = getattr(result, "accuracy", None)
        name = f"{path.parent.name}/{path.name}" + ("" if score is None else f", {score:.1%}")
        print(f"{outcome:7}{monotonic() - began:5.1f} s  {name}", flush=True)
        for finding in result.findings:
            print(f"         {finding.verdict}[{finding.rule}] {finding.line}: {finding.message}")
        if error := result.error:
            print(f"         {error.code} {error.line}: {error.message[:200]}")
    print("\n| Label |", " | ".join(OUTCOMES), "|")
    for label in dict.fromkeys(label for label, _ in counts):
        print(f"| {label} |", " | ".join(str(counts[label, o]) for o in OUTCOMES), "|")


if __name__ == "__main__":
    main()
