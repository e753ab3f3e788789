"""The shape of what a rule check reports."""

from typing import Literal

from pydantic import BaseModel

Verdict = Literal["pass", "review", "reject"]


class Finding(BaseModel):
    rule: str
    line: int | None
    message: str
