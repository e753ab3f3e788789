"""Counts an account's attempts: each day's quota, and the spare attempts that refunds give.

A refund must be worth an attempt whenever it comes. So a refunded submission still counts against
its own day, and its owner gets a spare attempt, which lasts until the season ends. An upload uses
a spare attempt only when the day's quota is spent.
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
        # A quota of 0 closes the tier, to spare attempts too.
        balances[name] = max(0, tier["daily"] - used), max(0, spare) if tier["daily"] else 0
    return balances


def attempts_left(db: Session, user_id: int) -> dict[str, int]:
    return {tier: sum(balance) for tier, balance in _balances(db, user_id).items()}


def needs_spare(db: Session, user_id: int, tier: str) -> bool:
    """Returns whether the next upload uses a spare attempt. Refuses it if there is no attempt."""
    daily, spare = _balances(db, user_id)[tier]
    if not daily + spare:
        wait = _today() + timedelta(days=1) - now()
        message = f"You have no {tier} attempt left today. Quotas renew at 00:00 UTC."
        raise Refusal("rate_limited", message, wait.total_seconds())
    return not daily


def refund(db: Session, submission: Submission) -> None:
    """Gives its owner a spare attempt in the current season."""
    submission.charged, submission.refunded_in = False, seasons.current(db).id


def waive(db: Session, submission: Submission) -> None:
    """Lifts the charge for a run that the server failed. Once its day is over, that is a refund.

    Until then it gives no spare attempt, or a file that provoked failures could hoard them.
    """
    if submission.charged and submission.created_at < _today():
        refund(db, submission)
    submission.charged = False
