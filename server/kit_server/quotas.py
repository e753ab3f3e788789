"""Counts an account's attempts: the daily quota, and the spare attempts that refunds give.

A refund must be worth one attempt even if it comes days later. So a refunded submission still
counts against the day it was uploaded, and its owner gets a spare attempt that lasts until the
season ends. An upload uses a spare attempt only when the day's quota is used up.
"""

from datetime import datetime, timedelta

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from kit_server import seasons
from kit_server.refusal import Refusal
from kit_server.tables import Submission, now


def _today() -> datetime:
    return now().replace(hour=0, minute=0, second=0, microsecond=0)


def _balances(db: Session, user_id: int) -> dict[str, tuple[int, int]]:
    """Returns, for each tier, what is left of today's quota and the number of spare attempts."""
    season = seasons.current(db)
    paid = Submission.charged | Submission.refunded_in.is_not(None)
    paid &= Submission.season_id == season.id
    counts = select(
        Submission.tier,
        func.count().filter(paid, ~Submission.spare, Submission.created_at >= _today()),
        func.count().filter(Submission.refunded_in == season.id)
        - func.count().filter(paid, Submission.spare),
    )
    rows = db.execute(counts.filter_by(user_id=user_id).group_by(Submission.tier))
    found = {tier: (used, spare) for tier, used, spare in rows}
    balances = {}
    for name, tier in season.tiers.items():
        used, spare = found.get(name, (0, 0))
        # A quota of 0 closes the tier, even to spare attempts.
        balances[name] = max(0, tier["daily"] - used), max(0, spare) if tier["daily"] else 0
    return balances


def attempts_left(db: Session, user_id: int) -> dict[str, int]:
    return {tier: sum(balance) for tier, balance in _balances(db, user_id).items()}


def needs_spare(db: Session, user_id: int, tier: str) -> bool:
    """Returns whether the next upload uses a spare attempt. Refuses if no attempt is left."""
    daily, spare = _balances(db, user_id)[tier]
    if not seasons.current(db).tiers[tier]["daily"]:
        raise Refusal("rate_limited", f"The organisers have closed the {tier} tier.")
    if not daily + spare:
        wait = _today() + timedelta(days=1) - now()
        message = f"You have no {tier} attempt left today. Quotas renew at 00:00 UTC."
        raise Refusal("rate_limited", message, wait.total_seconds())
    return not daily


def refund(db: Session, submission: Submission) -> None:
    """Gives the submission's owner a spare attempt in the current season."""
    submission.charged, submission.refunded_in = False, seasons.current(db).id


def waive(db: Session, submission: Submission) -> None:
    """Gives back the attempt for a run that the server failed.

    On the day of the upload, the attempt returns to that day's quota. On a later day it becomes a
    spare attempt. Giving a spare attempt at once would let a file that causes failures hoard them.
    """
    if submission.charged and submission.created_at < _today():
        refund(db, submission)
    submission.charged = False
