"""Lists the ways in which a dataset fails to measure depth, according to its audit."""

from collections.abc import Callable, Iterator
from math import gcd
from statistics import fmean

from pydantic import BaseModel

from kit.data.audit import Audit, SplitAudit
from kit.data.moduli import MAX_REPEATING

MIN_SCORED_ROWS, MIN_RUNG_ROWS = 500, 64
MAX_CONSTANT = 0.01
MAX_MEMORISING = 0.02  # of a ranked score


class Fault(BaseModel):
    name: str
    message: str


def faults(audit: Audit) -> list[Fault]:
    return [Fault(name=name, message=message) for name, message in _find(audit) if message]


def _find(audit: Audit) -> Iterator[tuple[str, str | None]]:
    scored = [split for split in audit.splits.values() if split.scored]

    def worst(
        what: str, share: Callable[[SplitAudit], float | None], limit: float = 0
    ) -> str | None:
        over = {n: value for n, s in audit.splits.items() if (value := share(s) or 0) > limit}
        shown = [f"{n} {over[n]:.1%}" for n in sorted(over, key=lambda n: -over[n])]
        return f"{what}: {_some(shown)}" if over else None

    yield "wrong-labels", worst("answers that do not follow the law", lambda s: s.mislabelled)
    if audit.train_mislabelled:
        yield "wrong-labels", f"{audit.train_mislabelled:.1%} of training answers break the law"
    yield "leaked-prompts", worst("prompts that were trained on", lambda s: s.trained_prompts)
    yield "shared-prompts", worst("prompts that another split has", lambda s: s.shared_prompts)
    tiny = [
        f"{name} {split.rows}"
        for name, split in audit.splits.items()
        if split.rows < (MIN_SCORED_ROWS if split.scored else MIN_RUNG_ROWS)
    ]
    if tiny:
        yield "tiny-splits", f"too few rows to tell entries apart: {_some(tiny)}"
    if not audit.trained_depths:
        return

    what = "deeper rows whose answer is also that of a trained depth"
    yield "fake-depth", worst(what, lambda s: s.repeated, MAX_REPEATING)
    if same := [modulus for modulus in audit.moduli if modulus.same_depths]:
        first = min(same, key=lambda modulus: not modulus.trained)
        groups = "; ".join(" = ".join(map(str, group)) for group in first.same_depths)
        where = f"{len(same)} of {len(audit.moduli)} moduli"
        yield "same-map", f"depths coincide on {where}. On N = {first.n}: T = {groups}"
    if (commonest := max(s.commonest for s in scored)) >= MAX_CONSTANT or (
        fmean(s.constant for s in scored) >= MAX_CONSTANT
    ):
        yield (
            "answers-collapse",
            f"the best constant scores {fmean(s.constant for s in scored):.1%}, the most frequent "
            f"training answer up to {commonest:.1%} of a split, and a split has as few as "
            f"{min(s.answers for s in scored)} different answers",
        )
    if audit.ranked and (audit.memorising or 0) > MAX_MEMORISING:
        yield "memorisable", f"a lookup table can earn {audit.memorising:.1%} of the ranked score"
    if audit.unpadded:
        yield "length-unscored", "answers are not padded, so 101 is accepted where 1 is right"
    if all(s.visited_x for s in scored):
        what = "no scored split is free of x that training met"
        yield "no-fresh-x", worst(what, lambda s: s.visited_x if s.scored else 0)
    what = "ladder x that a training trajectory passes through"
    yield "ladder-not-fresh", worst(what, lambda s: 0 if s.scored else s.visited_x)
    if (step := gcd(*audit.trained_depths)) > 1:
        yield "step-unidentifiable", f"every trained T is a multiple of {step}"


def _some(items: list[str]) -> str:
    return ", ".join(items[:4]) + (f" and {len(items) - 4} more" if len(items) > 4 else "")
