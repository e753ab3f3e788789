"""The tiers, as `datasets/_tiers.toml` defines them."""

import tomllib
from functools import cache
from typing import Literal

from pydantic import BaseModel

from kit import paths

MAX_SECONDS = 7 * 24 * 3600  # of any budget


class Tier(BaseModel):
    seconds: float
    results: Literal["private", "secret"]

    @property
    def secret(self) -> bool:
        return self.results == "secret"


@cache
def tiers() -> dict[str, Tier]:
    tables = tomllib.loads((paths.RECIPES / "_tiers.toml").read_text("utf-8"))
    return {name: Tier.model_validate(table) for name, table in tables.items()}
