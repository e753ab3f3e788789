"""Checks each file given, and tabulates verdicts against labels.

    python -m benchmarks.verdicts honest/*.py violation/*.py [--dataset e1] [--steps 50]

A file's label is the name of its folder. With --steps it is also trained and examined.
"""

import argparse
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
    options = parser.parse_args()
    dataset, host = catalog.load(options.dataset), Host(isolation="bubblewrap")
    counts = Counter[tuple[str, str]]()
    for path in options.files:
        job = Job(source=path.read_bytes(), dataset=dataset, steps=options.steps, device="cpu")
        began = monotonic()
        result = grade(job, host) if options.steps else check(job, host)
        outcome = "failed" if result.error else str(result.verdict)
        counts[path.parent.name, outcome] += 1
        print(
            f"{outcome:7}{monotonic() - began:5.1f} s  {path.parent.name}/{path.name}", flush=True
        )
        for finding in result.findings:
            print(f"         {finding.verdict}[{finding.rule}] {finding.line}: {finding.message}")
        if error := result.error:
            print(f"         {error.code} {error.line}: {error.message[:200]}")
    print("\n| Label |", " | ".join(OUTCOMES), "|")
    for label in dict.fromkeys(label for label, _ in counts):
        print(f"| {label} |", " | ".join(str(counts[label, o]) for o in OUTCOMES), "|")


if __name__ == "__main__":
    main()
