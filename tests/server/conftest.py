import shutil

import pytest
from contests import Contest

from kit.server.contest import location, open_contest


@pytest.fixture(scope="session")
def new_database(tmp_path_factory):
    database = open_contest(tmp_path_factory.mktemp("new") / "contest.sqlite")
    database.engine.dispose()
    return database.path


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("KIT_HOME", str(tmp_path / "home"))
    for name in ("KIT_SERVER", "KIT_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "home"


@pytest.fixture
def contest(home, new_database):
    location().parent.mkdir(parents=True)
    shutil.copy(new_database, location())
    yield (made := Contest())
    made.database.engine.dispose()


@pytest.fixture
def ada(contest):
    return contest.person("ada")


@pytest.fixture
def bob(contest):
    return contest.person("bob")


@pytest.fixture
def organiser(contest):
    return contest.person("olive", organiser=True)
