"""What 0.1.0 stored gives the same rows. That release wrote the JSON files in recipes/0.1.0/."""

import json

import pytest
from helpers import ROOT
from reference import TEST_KEY

from kit.data import catalog
from kit.data.generate import generate

OLD = ROOT / "tests/recipes/0.1.0"
DIGESTS = json.loads((OLD / "digests.json").read_text())


@pytest.mark.parametrize("name", DIGESTS)
def test_a_recipe_file_gives_its_old_rows(name, tmp_path, caplog):
    (tmp_path / "key").write_text(TEST_KEY)
    key_file = tmp_path / "key" if name in ("hard.toml", "private.toml") else None
    assert catalog.load(str(OLD / name), key_file=key_file).digest == DIGESTS[name]
    assert ("-v2" in caplog.text) == ("extends" in (OLD / name).read_text())


def test_a_seasons_own_copy_of_hard_gives_its_old_rows():
    stored = catalog.from_table(json.loads((OLD / "season.json").read_text()))
    assert generate("hard", stored, TEST_KEY, lambda _: None).digest == DIGESTS["hard.toml"]


def test_the_new_hard_is_extended_by_its_version(tmp_path, caplog):
    for name in ("hard", "hard-practice"):
        (tmp_path / "mine.toml").write_text(f'extends = "{name}-v2"')
        bundled = catalog.read_recipe(catalog.bundled()[name])
        assert catalog.read_recipe(tmp_path / "mine.toml") == bundled
    assert not caplog.text
