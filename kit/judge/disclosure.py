"""Decides how much of a grading result its submitter and an organiser may see.

An organiser sees everything, and so does the submitter on a tier that is not secret. On a secret
tier the submitter gets a `RedactedResult`, because a submission controls its own output,
exceptions, step count and running time, and could leak training data through any of them.
`RedactedResult` lists the fields that may be shown, so a field added to `Result` is hidden by
default.

This module covers the contents of a result and of a run's progress. The server decides the rest:
`kit_server.views` decides who may open a submission and see its review and re-runs, and
`kit_server.slots` decides when a secret result is released.
"""

from typing import Literal

from pydantic import BaseModel

from kit.data.tiers import Tier
from kit.findings import Finding, Verdict
from kit.judge.result import Error, Result
from kit.sandbox import Isolation

Viewer = Literal["submitter", "organiser"]


class BareFailure(BaseModel):
    code: Literal["failed"] = "failed"
    phase: None = None
    message: str = "The run failed. This tier gives no reason: try the file on hard-practice."


class RedactedResult(BaseModel):
    """What a submitter sees of a run on a secret tier.

    The fields that are always empty are kept so that scripts written for `Result` still work.
    """

    status: Literal["scored", "rejected", "failed"]
    accuracy: float | None
    error: Error | BareFailure | None
    isolation: Isolation
    verdict: Verdict | None = None  # this and `findings` come from the check on public data
    findings: list[Finding] = []
    splits: dict[str, None] = {}
    steps: None = None
    train_seconds: None = None
    final_loss: None = None
    parameters: None = None


def shows_details(tier: Tier, viewer: Viewer) -> bool:
    """Returns whether the viewer may see the whole result, and live progress and output."""
    return viewer == "organiser" or not tier.secret


def redacted_failure(isolation: Isolation) -> RedactedResult:
    """Returns the one failure that a submitter sees on a secret tier, whatever its cause."""
    return RedactedResult(status="failed", accuracy=None, error=BareFailure(), isolation=isolation)


def disclose(result: Result, tier: Tier, viewer: Viewer) -> Result | RedactedResult:
    """Returns as much of the result as the viewer may see."""
    if shows_details(tier, viewer):
        return result
    redacted = redacted_failure(result.isolation)
    if result.status == "scored" and result.accuracy is not None:
        redacted.status, redacted.error = "scored", None
        redacted.accuracy = round(result.accuracy, 4)  # to 0.01 of a percentage point
    if check := result.check:
        redacted.verdict, redacted.findings = check.verdict, check.findings
        if check.status != "passed":
            redacted.status, redacted.error = check.status, check.error
    elif result.error and result.error.phase == "source":  # the file has not seen any data
        redacted.error = result.error
    return redacted
