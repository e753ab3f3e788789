"""Merges concurrent edits of the Season page, so that no save undoes another organiser's."""

import hashlib
import json
from dataclasses import replace
from typing import Any

from sqlalchemy.orm import Session

from kit_server.refusal import Refusal
from kit_server.seasons import Changes, Time, gpu_model, recipes
from kit_server.tables import Season

_TIMES: dict[Time, str] = {"opens_at": "the opening time", "closes_at": "the closing time"}


def settings(db: Session, season: Season) -> dict[str, str]:
    """Returns every setting as text, by name. The page sends these back with its form, for
    `merged`.
    """
    found = _described(
        Changes(
            times={"opens_at": season.opens_at, "closes_at": season.closes_at},
            seconds={name: tier["seconds"] for name, tier in season.tiers.items()},
            daily={name: tier["daily"] for name, tier in season.tiers.items()},
            gpu=season.gpu,
        )
    )
    return found | {f"recipe for {r.name}": _digest(r.content) for r in recipes(db, season)}


def merged(db: Session, season: Season, form: Changes, seen: dict[str, str]) -> Changes:
    """Returns only the settings that the organiser edited, given that their page showed `seen`.

    Refuses the form if someone else has since changed one of those settings to a different value.
    """
    edited = {name: value for name, value in _described(form).items() if value != seen.get(name)}
    edited |= _described(Changes(recipes=form.recipes))  # choosing a file always counts as an edit
    current = settings(db, season)
    if clashes := [n for n in edited if current.get(n) not in (seen.get(n), edited[n])]:
        raise Refusal(
            "conflict",
            f"Someone else has changed {', '.join(clashes)} since you opened the page, so nothing "
            "was saved. The page now shows the present settings: make your change again.",
            field="seen",
        )
    return replace(
        form,
        times={name: time for name, time in form.times.items() if _TIMES[name] in edited},
        seconds={tier: n for tier, n in form.seconds.items() if f"{tier} seconds" in edited},
        daily={tier: n for tier, n in form.daily.items() if f"{tier} attempts" in edited},
        gpu=form.gpu if "the GPU model" in edited else None,
    )


def _described(changes: Changes) -> dict[str, str]:
    found = {_TIMES[name]: str(time) for name, time in changes.times.items()}
    found |= {f"{tier} seconds": str(float(n)) for tier, n in changes.seconds.items()}
    found |= {f"{tier} attempts": str(n) for tier, n in changes.daily.items()}
    for name, given in changes.recipes.items():
        found[f"recipe for {name}"] = _digest(given.model_dump(exclude_unset=True))
    return found if changes.gpu is None else found | {"the GPU model": gpu_model(changes.gpu)}


def _digest(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]
