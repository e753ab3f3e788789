"""Resets the leaderboard by starting a new season, and undoes a reset."""

from dataclasses import replace

from sqlalchemy.orm import Session

from kit_server import audit, carrying, decisions, queue, seasons
from kit_server.refusal import Refusal, about, one_line
from kit_server.seasons import Changes
from kit_server.tables import Recipe, Season, Submission, now

MAX_REASON = 500


def reset(
    db: Session,
    actor: str,
    old: Season,
    reason: str,
    changes: Changes,
    *,
    carry_over: bool = False,
) -> Season:
    """Starts a new season with the old one's settings, dropping a closing time that has passed.

    Hard's key is kept too, unless `seasons.with_tested_key` has put a new one in `changes`.
    """
    with about("reason"):
        reason = one_line(reason, "a reason", MAX_REASON)
    new = Season(
        id=seasons.every(db)[0].id + 1,  # a sequence would skip an id for each refused reset
        reason=reason,
        hard_key=changes.hard.key if changes.hard else old.hard_key,
        tiers=old.tiers,
        gpu=old.gpu,
        opens_at=old.opens_at,
        closes_at=old.closes_at,
    )
    db.add(new)
    db.flush()
    for recipe in seasons.recipes(db, old):
        db.add(Recipe(season_id=new.id, name=recipe.name, tier=recipe.tier, content=recipe.content))
    key = "same key" if new.hard_key == old.hard_key else "new key"
    how = key + ", entries carried over" * carry_over
    audit.record(db, actor, "reset", f"to season {new.id}", f"{new.reason} ({how})")
    if old.closes_at and old.closes_at <= now():
        new.closes_at = None
        times = {name: time for name, time in changes.times.items() if time != getattr(old, name)}
        changes = replace(changes, times=times)
    seasons.change(db, actor, new, changes)
    if carry_over:
        carrying.carry(db, carrying.plan(db, old.id), new)
    return new


def undo(db: Session, actor: str, undone: Season) -> Season:
    """Restores the previous season, and returns it.

    Uploads made since the reset stay in the undone season, whose leaderboard can still be read.
    """
    if undone.id == 1:
        raise Refusal("conflict", "There is no reset to undo.")
    undone.undone_at = now()
    carried = (Submission.season_id == undone.id) & Submission.carried_from.is_not(None)
    queue.cancel(db, carried)
    decisions.disqualify_originals(db, undone.id)
    audit.record(db, actor, "undo reset", f"that began season {undone.id}")
    return seasons.current(db)
