"""Seasons and their settings: times, budgets, quotas and recipes."""

import re
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, BinaryIO, Literal

from pydantic import BaseModel
from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from kit.data.tiers import MAX_SECONDS, tiers
from kit_server import audit, hard_keys
from kit_server.database import Database
from kit_server.refusal import Refusal
from kit_server.tables import Json, Recipe, Season, Submission, SubmissionRun, now

if TYPE_CHECKING:  # the generator is imported only where it is used, so that a reset is quick
    from kit.data.recipe import Recipe as Parsed

RANKED = "hard"  # the name of the ranked tier, and of its only dataset
DAILY = {"easy": 60, "medium": 6, RANKED: 1}  # the hosted tiers, with their default quotas
PRACTICE = [tier for tier in DAILY if tier != RANKED]
MAX_DAILY = 100_000
_INCOMPARABLE = "This season has Hard entries, which could not be compared with later ones."
_CURRENT = select(Season).where(Season.undone_at.is_(None)).order_by(Season.id.desc()).limit(1)

Time = Literal["opens_at", "closes_at"]


@dataclass(frozen=True, kw_only=True)
class Changes:
    """Changes to a season. Omitted settings are unchanged. A time of None removes that limit."""

    times: dict[Time, datetime | None] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    daily: dict[str, int] = field(default_factory=dict)
    recipes: dict[str, "Parsed"] = field(default_factory=dict)
    gpu: str | None = None  # "" or "any" lifts the requirement
    hard: hard_keys.Tested | None = None  # filled in by `with_tested_key`


class Hosted(BaseModel):
    id: str
    label: str


class Terms(BaseModel):
    """A tier's budgets, quota and datasets in one season, in the official API's format."""

    id: str
    label: str
    training_seconds: float
    evaluation_seconds: float
    daily_attempts: int
    datasets: list[Hosted]


def current(db: Session) -> Season:
    return db.scalars(_CURRENT).one()


def expected(db: Session, number: int) -> Season:
    """Returns the current season, or raises Refusal if its number is not the expected one.

    This stops a second click, or a second organiser, from repeating a reset or an undo.
    """
    if (season := current(db)).id != number:
        raise Refusal(
            "conflict",
            f"The current season is now {season.id}, so nothing was changed.",
            field="number",
        )
    return season


def every(db: Session) -> list[Season]:
    return list(db.scalars(select(Season).order_by(Season.id.desc())))


def numbered(db: Session, number: int | None) -> Season:
    if number is None:
        return current(db)
    if not (0 < number < 2**31 and (season := db.get(Season, number))):
        raise Refusal("not_found", f"There is no season {number}.")
    return season


def recipes(db: Session, season: Season) -> list[Recipe]:
    return list(db.scalars(select(Recipe).filter_by(season_id=season.id).order_by(Recipe.id)))


def recipe(db: Session, season_id: int, name: str) -> Recipe | None:
    return db.scalar(select(Recipe).filter_by(season_id=season_id, name=name))


def is_twin(hosted: Recipe) -> bool:
    """Returns whether the recipe is a practice twin of Hard, whose own tier is not hosted."""
    return hosted.tier not in DAILY


def tiers_of(hosted: Recipe) -> list[str]:
    """Returns the tiers whose quota and budget the dataset may use. The first is the default."""
    return PRACTICE if is_twin(hosted) else [hosted.tier]


def terms(db: Session, season: Season) -> list[Terms]:
    # Hard's own description is not shown, since it could reveal a private recipe.
    public = sorted((r for r in recipes(db, season) if r.tier != RANKED), key=is_twin)
    hosted = [
        (tier, Hosted(id=r.name, label=r.content.get("description") or r.name))
        for r in public
        for tier in tiers_of(r)
    ]
    hosted.append((RANKED, Hosted(id=RANKED, label="Ranked. Only the accuracy is shown")))
    return [
        Terms(
            id=name,
            label=name.capitalize(),
            training_seconds=tier["seconds"],
            evaluation_seconds=tier["seconds"] / 2,
            daily_attempts=tier["daily"],
            datasets=[dataset for its_tier, dataset in hosted if its_tier == name],
        )
        for name, tier in season.tiers.items()
    ]


def stamp(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M} UTC"


def why_closed(season: Season) -> str | None:
    if season.opens_at and now() < season.opens_at:
        return f"Season {season.id} opens at {stamp(season.opens_at)}."
    if season.closes_at and now() >= season.closes_at:
        return f"Season {season.id} closed at {stamp(season.closes_at)}."
    return None


def dates(season: Season) -> str:
    """Returns a sentence on whether the season is open, with its opening and closing times."""
    opens, closes = (time and stamp(time) for time in (season.opens_at, season.closes_at))
    if season.opens_at and now() < season.opens_at:
        return f"Season {season.id} opens at {opens}" + (
            f" and closes at {closes}." if closes else "."
        )
    if closed := why_closed(season):
        return closed + (f" It opened at {opens}." if opens else "")
    span = (f" from {opens}" if opens else "") + (f" until {closes}" if closes else "")
    return f"Open{span or ' for entries'}."


def create_first(db: Session) -> None:
    from kit.data import catalog

    first = {name: {"seconds": tiers()[name].seconds, "daily": DAILY[name]} for name in DAILY}
    hard = hard_keys.tested(RANKED, _content(catalog.read_recipe(catalog.bundled()[RANKED])))
    db.add(season := Season(id=1, reason="", hard_key=hard.key, tiers=first))
    db.flush()
    for name, path in catalog.bundled().items():
        bundled = catalog.read_recipe(path)
        if bundled.tier in DAILY and (bundled.tier == RANKED) == (name == RANKED):
            _host(db, season, name, bundled)
    for name, twin in bundled_twins().items():
        _host(db, season, name, twin)


def bundled_twins() -> dict[str, "Parsed"]:
    """Returns Hard's practice twins: the bundled public datasets whose names start with `hard-`."""
    from kit.data import catalog

    named = {
        name: catalog.read_recipe(path)
        for name, path in catalog.bundled().items()
        if name.startswith(f"{RANKED}-")
    }
    return {name: found for name, found in named.items() if not tiers()[found.tier].secret}


def _content(given: "Parsed") -> Json:
    return given.model_dump(exclude_unset=True)


def _host(db: Session, season: Season, name: str, given: "Parsed") -> None:
    row = recipe(db, season.id, name) or Recipe(season_id=season.id, name=name)
    row.tier, row.content = given.tier, _content(given)
    db.add(row)


def tried_recipe(name: str, file: BinaryIO) -> dict[str, "Parsed"]:
    """Parses and validates an uploaded recipe, and returns it in the form of `Changes.recipes`.

    A public recipe is also built, which can take seconds, so call this outside a transaction.
    """
    from kit.data import catalog
    from kit.data.generate import generate

    name = name.strip().lower()
    if not (name.isascii() and name.replace("-", "").isalnum() and len(name) <= 40) or name == "h1":
        raise Refusal(
            "invalid",
            "A dataset's name is up to 40 letters, digits and hyphens, and not h1.",
            field="dataset",
        )
    given = catalog.parse_recipe(file, f"the recipe for {name}")
    wanted = [name] if name in DAILY else PRACTICE
    if given.tier not in wanted:
        raise Refusal("invalid", f"The recipe for {name} must have the tier {' or '.join(wanted)}.")
    if name != RANKED:  # Hard is built by `with_tested_key`
        generate(name, given, catalog.public_key(given), lambda _: None)
    return {name: given}


def with_tested_key(database: Database, changes: Changes, *, new_key: bool = False) -> Changes:
    """Test-builds Hard if its recipe or key is changing, and adds the key to the changes."""
    if not (given := changes.recipes.get(RANKED)) and not new_key:
        return changes
    with database.read() as db:
        season = current(db)
        content, key = _content(given) if given else _hard_recipe(db, season), season.hard_key
    return replace(changes, hard=hard_keys.tested(RANKED, content, None if new_key else key))


def _hard_recipe(db: Session, season: Season) -> Json:
    return db.scalars(select(Recipe.content).filter_by(season_id=season.id, name=RANKED)).one()


def _require_tested(db: Session, season: Season, changes: Changes) -> None:
    """Refuses if another organiser changed Hard's key or recipe during the test build."""
    if (tested := changes.hard) and (
        tested.key != season.hard_key
        or (RANKED not in changes.recipes and tested.recipe != _hard_recipe(db, season))
    ):
        raise Refusal(
            "conflict", "Someone has just changed Hard, so nothing was changed. Try again."
        )


def parse_time(text: str) -> datetime | None:
    if text.strip().lower() in ("", "none"):
        return None
    try:
        time = datetime.fromisoformat(text.strip().upper().replace(" UTC", "Z"))
        if time.tzinfo and 1970 < time.year < 9999:
            return time.astimezone(UTC).replace(microsecond=0)
    except ValueError:
        pass
    raise Refusal(
        "invalid", "Give a time with its zone, as in 2030-08-31T23:59Z or ...T23:59+09:00."
    )


def change(db: Session, actor: str, season: Season, changes: Changes) -> None:
    _require_tested(db, season, changes)
    wanted = {name: dict(tier) for name, tier in season.tiers.items()}
    said = []
    for setting, least, most in (("seconds", 1, MAX_SECONDS), ("daily", 0, MAX_DAILY)):
        for tier, value in getattr(changes, setting).items():
            if tier not in wanted:
                raise Refusal("invalid", f"The tiers are {', '.join(wanted)}.")
            if not least <= value <= most:
                raise Refusal(
                    "invalid",
                    f"{tier} {setting} must be from {least} to {most:,}.",
                    field=f"{setting} {tier}",
                )
            if value != wanted[tier][setting]:
                wanted[tier][setting] = value
                said.append(f"{tier} {setting} {value:g}")
    new_budget = wanted[RANKED]["seconds"] != season.tiers[RANKED]["seconds"]
    if (new_budget or RANKED in changes.recipes) and _has_ranked_entries(db, season):
        raise Refusal(
            "conflict", f"{_INCOMPARABLE} Change Hard's budget or recipe as part of a reset."
        )
    season.tiers = wanted
    if changes.gpu is not None and (gpu := gpu_model(changes.gpu)) != season.gpu:
        if _has_ranked_entries(db, season, SubmissionRun.started_at.is_not(None)):
            raise Refusal("conflict", f"{_INCOMPARABLE} Change the GPU as part of a reset.")
        season.gpu = gpu
        said.append(f"GPU {gpu or 'any'}")
    for name, time in changes.times.items():
        if time != getattr(season, name):
            setattr(season, name, time)
            said.append(f"{name} {stamp(time) if time else 'none'}")
    if season.opens_at and season.closes_at and season.closes_at <= season.opens_at:
        raise Refusal("invalid", "A season must open before it closes.", field="closes_at")
    for dataset, given in changes.recipes.items():
        old = recipe(db, season.id, dataset)
        if old and old.tier != given.tier and not is_twin(old):
            raise Refusal("invalid", f"The recipe for {dataset} must keep the tier {old.tier}.")
        _host(db, season, dataset, given)
        said.append(f"recipe for {dataset}")
    if said:
        audit.record(db, actor, "change", f"season {season.id}", ", ".join(said))


def gpu_model(text: str) -> str:
    model = "-".join(re.sub("(?i)^ *nvidia ", "", text).split())
    if not re.fullmatch("([A-Za-z0-9]([A-Za-z0-9-]{0,38}[A-Za-z0-9])?)?", model):
        raise Refusal(
            "invalid", "Give a GPU's model, such as H100 or RTX-PRO-6000, or `any`.", field="gpu"
        )
    return "" if model.lower() in ("any", "none") else model


def _has_ranked_entries(db: Session, season: Season, *which: ColumnElement[bool]) -> bool:
    entries = select(Submission.id).filter_by(season_id=season.id, tier=RANKED)
    entries = entries.join(SubmissionRun).where(*which)
    return bool(db.scalar(entries.where(Submission.status.in_(["active", "scored"])).limit(1)))
