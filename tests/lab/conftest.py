import pytest
from benches import LOOPER, QUICK

from kit import lab


@pytest.fixture(scope="session")
def trained(kit_home):
    """One real run that always answers 1, with its checkpoint and its trace."""
    return lab.grade(LOOPER, "e1", constants={"FORCED": 8}, keep=True, label="ones", **QUICK)


@pytest.fixture
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("KIT_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "home"
