"""Resetting the leaderboard, which is starting a season, and undoing that."""

from sqlalchemy import insert, select
from sqlalchemy.orm import Session

from kit_server import audit, board, queue, seasons
from kit_server.refusal import Refusal, one_line
from kit_server.seasons import RANKED, Changes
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
    """The new season has the old one's settings, but for a closing time that has passed.

    It keeps Hard's key too, unless `seasons.with_tested_key` has put a new one in `changes`.
    """
    new = Season(
        id=seasons.every(db)[0].id + 1,  # a sequence would skip one for each reset that is refused
        reason=one_line(reason, "a reason", MAX_REASON),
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
    seasons.change(db, actor, new, changes)
    if new.closes_at and new.closes_at == old.closes_at and new.closes_at <= now():
        new.closes_at = None
    if carry_over:
        _carry(db, old, new)
    return new


def _carry(db: Session, old: Season, new: Season) -> None:
    """In the order of their uploads, so that ties fall as before."""
    kept = (Submission.user_id, Submission.sha256, Submission.filename, Submission.label)
    best = board.best(old.id).with_only_columns(Submission.id.label("carried_from"), *kept)
    fresh = {"season_id": new.id, "tier": RANKED, "dataset": RANKED, "charged": False}
    fresh["seconds"] = new.tiers[RANKED]["seconds"]
    if rows := [{**row, **fresh} for row in db.execute(best.order_by(Submission.id)).mappings()]:
        db.execute(insert(Submission), rows)
        carried = select(Submission.id).filter_by(season_id=new.id).order_by(Submission.id)
        queue.add_carried(db, list(db.scalars(carried)))


def undo(db: Session, actor: str, undone: Season) -> Season:
    """What was uploaded meanwhile stays in the undone season, whose board stays readable."""
    if undone.id == 1:
        raise Refusal("conflict", "There is no reset to undo.")
    undone.undone_at = now()
    carried = (Submission.season_id == undone.id) & Submission.carried_from.is_not(None)
    queue.cancel(db, carried)
    audit.record(db, actor, "undo reset", f"to season {undone.id}")
    return seasons.current(db)
