"""A season never starts with a key under which Hard cannot be built."""

import pytest
from contests import admin

from kit.data import keys
from kit.errors import UsageError
from kit_server import resets, seasons

TIGHT = """
tier = "hard"
moduli.seen = { bits = 11, count = 1 }
splits.train = { depths = 1, rows = 1100 }
splits.test = { depths = 5, rows = 20 }
"""
FITS, TOO_SMALL = "00" * 32, "01" * 32  # by the modulus that each picks; the public key fits


@pytest.fixture
def tight(tmp_path):
    (path := tmp_path / "tight.toml").write_text(TIGHT)
    return f"hard={path}"


def reset(monkeypatch, drawn, *words):
    monkeypatch.setattr(keys, "new_key", iter(drawn).__next__)
    return admin("season", "reset", "--reason", "why", "--yes", *words)


def test_a_recipe_is_refused_if_it_fails_under_the_key_that_stays(contest, tight, monkeypatch):
    reset(monkeypatch, [TOO_SMALL])
    with pytest.raises(UsageError, match=r"Under this season's key.*needs 1,100 pairs"):
        admin("season", "set", "--recipe", tight)
    with pytest.raises(UsageError, match="Under this season's key"):
        reset(monkeypatch, [], "--keep-key", "--recipe", tight)
    assert admin("season", "key") == {"season": 2, "key": TOO_SMALL}


def test_a_reset_draws_keys_until_one_fits(contest, organiser, tight, monkeypatch):
    reset(monkeypatch, [TOO_SMALL, FITS], "--recipe", tight)
    assert admin("season", "key") == {"season": 2, "key": FITS}

    monkeypatch.setattr(keys, "new_key", lambda: TOO_SMALL)
    form = {"number": 2, "save": "reset", "reason": "why", "seconds": [60], "daily": [60]}
    refused = organiser.form("/admin/season", **form)
    assert (refused.status_code, "each of 10 new keys" in refused.text) == (400, True)
    assert admin("season", "key") == {"season": 2, "key": FITS}


def test_a_key_that_was_tested_with_a_recipe_since_replaced_is_not_used(
    contest, tight, monkeypatch
):
    reset(monkeypatch, [FITS, TOO_SMALL])
    changes = seasons.with_tested_key(contest.database, seasons.Changes(), new_key=True)
    admin("season", "set", "--recipe", tight)
    with pytest.raises(UsageError, match="just changed Hard"), contest.database.write() as db:
        resets.reset(db, "test", seasons.current(db), "why", changes)
