"""Tests that Hard's dataset can be built with a season's key, before any run depends on it.

The key chooses Hard's moduli, so a recipe near its limits may build with one key and fail with
another. Building takes seconds, so it happens before the transaction that stores the key.
"""

from dataclasses import dataclass, field

from kit.data import keys
from kit.errors import UsageError
from kit_server.refusal import Refusal
from kit_server.tables import Json

DRAWS = 10  # new keys to try before the recipe is refused


@dataclass(frozen=True)
class Tested:
    """A recipe and a key from which Hard's rows were successfully built."""

    recipe: Json
    key: str = field(repr=False)


def tested(name: str, recipe: Json, key: str | None = None) -> Tested:
    """Builds the rows with `key`. If `key` is None, tries new keys until one works."""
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
