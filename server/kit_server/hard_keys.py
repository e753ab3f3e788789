"""Tests a season's Hard key before any run depends on it.

The key picks Hard's moduli, so a recipe near its limits can be built under one key and not under
another. Building takes seconds, so it is done outside the transaction that then stores the key.
"""

from dataclasses import dataclass, field

from kit.data import keys
from kit.errors import UsageError
from kit_server.refusal import Refusal
from kit_server.tables import Json

DRAWS = 10  # of a new key, before the recipe is refused


@dataclass(frozen=True)
class Tested:
    """Hard's rows were built from this recipe and this key."""

    recipe: Json
    key: str = field(repr=False)


def tested(name: str, recipe: Json, key: str | None = None) -> Tested:
    """Builds the rows under `key`. Given none, draws new keys until one of them works."""
    from kit.data import catalog
    from kit.data.generate import generate

    for candidate in [key] if key else (keys.new_key() for _ in range(DRAWS)):
        try:
            generate(name, catalog.from_table(recipe), candidate, lambda _: None)
            return Tested(recipe, candidate)
        except UsageError as error:
            reason = error
    if key:
        advice = "Change the recipe, or give it to a reset that draws a new key"
        raise Refusal("invalid", f"Under this season's key, {reason}. {advice}.")
    raise Refusal("invalid", f"Under each of {DRAWS} new keys, {reason}.")
