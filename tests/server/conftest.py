import io
import shutil

import pytest
from contests import SMALL_HARD, Contest

from benchmarks.server_setup import postgres
from kit_server import seasons
from kit_server.contest import URL_VARIABLE, locate, open_contest
from kit_server.postgres import Postgres
from kit_server.sqlite import SQLite


def pytest_generate_tests(metafunc):
    if "home" in metafunc.fixturenames:
        only = metafunc.definition.get_closest_marker("database")
        metafunc.parametrize("home", only.args if only else ["sqlite", "postgres"], indirect=True)


@pytest.fixture(scope="session")
def postgres_server():
    with postgres("fsync = off", "max_connections = 300") as server:
        yield server


def set_up(database):
    """With a small Hard, since each reset builds it."""
    recipe = seasons.tried_recipe("hard", io.BytesIO(SMALL_HARD.encode()))["hard"]
    with open_contest(database).write() as db:
        seasons.recipe(db, 1, "hard").content = recipe.model_dump(exclude_unset=True)
    database.engine.dispose()


@pytest.fixture(scope="session")
def new_sqlite(tmp_path_factory):
    set_up(database := SQLite(tmp_path_factory.mktemp("new") / "contest.sqlite"))
    return database.path


@pytest.fixture(scope="session")
def new_postgres(postgres_server, tmp_path_factory):
    url = postgres_server.create()
    set_up(Postgres(url, tmp_path_factory.mktemp("new")))
    return url


@pytest.fixture
def home(request, tmp_path, monkeypatch):
    """Every test that has one runs on both databases, unless `mark.database` names one."""
    monkeypatch.setenv("KIT_HOME", str(tmp_path / "home"))
    for name in ("KIT_SERVER", "KIT_API_KEY", URL_VARIABLE):
        monkeypatch.delenv(name, raising=False)
    if request.param == "postgres":
        like = [request.getfixturevalue("new_postgres")] * ("contest" in request.fixturenames)
        server = request.getfixturevalue("postgres_server")
        monkeypatch.setenv(URL_VARIABLE, url := server.create(*like))
        request.addfinalizer(lambda: server.drop(url))
    return tmp_path / "home"


@pytest.fixture
def contest(home, new_sqlite):
    if isinstance(database := locate(), SQLite):
        shutil.copy(new_sqlite, database.path)
    database.engine.dispose()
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
