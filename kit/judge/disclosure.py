"""Who may see what of a result. Nothing else in the kit decides this.

A submission writes its own output, exceptions, step count and running time, so on a secret tier
each of them could carry training data out. `Sealed` is built from a list of what may leave, so a
field added to `Result` stays in.
"""

from typing import Literal

from pydantic import BaseModel

from kit.data.tiers import Tier
from kit.findings import Finding, Verdict
from kit.judge.result import Error, Result
from kit.sandbox import Isolation

Viewer = Literal["anyone", "submitter", "organiser"]


class BareFailure(BaseModel):
    code: Literal["failed"] = "failed"
    phase: None = None
    message: str = "The run failed. This tier gives no reason: try the file on hard-practice."


class Sealed(BaseModel):
    """All that a participant learns of a secret run. It keeps the fields that scripts rely on."""

    status: Literal["scored", "rejected", "failed"]
    accuracy: float | None
    error: Error | BareFailure | None
    isolation: Isolation
    verdict: Verdict | None = None  # these two are from before the run, on public data
    findings: list[Finding] = []
    splits: dict[str, None] = {}
    steps: None = None
    train_seconds: None = None
    final_loss: None = None
    parameters: None = None


def shows_details(tier: Tier, viewer: Viewer) -> bool:
    """Whether the viewer gets the whole result, and the progress and output while it runs."""
    if viewer == "organiser" or tier.results == "public":
        return True
    return tier.results == "private" and viewer == "submitter"


def disclose(result: Result, tier: Tier, viewer: Viewer) -> Result | Sealed | None:
    if shows_details(tier, viewer):
        return result
    if not tier.secret:
        return None
    sealed = Sealed(status="failed", accuracy=None, error=BareFailure(), isolation=result.isolation)
    if result.status == "scored" and result.accuracy is not None:
        sealed.status, sealed.error = "scored", None
        sealed.accuracy = round(result.accuracy, 4)  # to 0.01 point
    if viewer != "submitter":
        return sealed
    if check := result.check:
        sealed.verdict, sealed.findings = check.verdict, check.findings
        if check.status != "passed":
            sealed.status, sealed.error = check.status, check.error
    elif result.error and result.error.phase == "source":  # it has seen no data
        sealed.error = result.error
    return sealed
