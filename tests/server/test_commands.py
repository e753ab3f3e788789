"""`kit serve` and the participant's commands, against real servers."""

import json
import re
import stat
from functools import partial

import psutil
import pytest
from contests import FORBIDDEN, TINY, Contest, admin, cli, error, listening, result
from helpers import denying, kit

from benchmarks.server_kills import server_or_grader, trial
from benchmarks.server_setup import Served
from kit.cli.remote import Refused, _address
from kit.errors import UsageError


@pytest.mark.database("sqlite")
def test_from_a_fresh_machine_to_a_score(home, tmp_path):
    """Real processes and the real sandbox, throughout."""
    (tmp_path / "model.py").write_bytes(b"\xef\xbb\xbf" + TINY.replace(b"\n", b"\r\n"))
    (tmp_path / "broken.py").write_bytes(TINY + b"raise KeyError('\\x1b[2J')\n")
    laptop = {"env": {"KIT_HOME": str(tmp_path / "laptop")}, "cwd": tmp_path}
    with Served(home) as server:
        assert server.url.startswith("http://127.0.0.1:")
        key = json.loads(kit("admin", "user", "add", "ada", "--json").stdout)["api_key"]
        assert "as ada" in kit("login", server.url, input=f"{key}\r\n", **laptop).stdout

        broken = kit("submit", "broken.py", "--dataset", "hard", "--wait", **laptop)
        assert broken.returncode == 1
        for words in ("broken.py:20", "KeyError", "It cost no attempt"):
            assert words in broken.stdout
        done = kit("submit", "--dataset", "e1", "--wait", "--json", **laptop)
        run = json.loads(done.stdout)
        assert (done.returncode, run["status"], run["report"]["steps"]) == (0, "succeeded", 200)
        assert (run["report"]["isolation"], run["check"]["verdict"]) == ("bubblewrap", "pass")
        assert run["progress"]["curve"][-1][0] == 200
        assert not [
            m for m in psutil.Process(server.process.pid).memory_maps() if "torch" in m.path
        ]
        assert "another `kit serve`" in kit("serve", "--port", 0).stderr
    assert "kit admin user add YOUR_NAME --organiser" in server.said
    for secret in (home / "server", home / "session.key", tmp_path / "laptop" / "logins.json"):
        assert stat.S_IMODE(secret.stat().st_mode) & 0o077 == 0


@pytest.mark.database("sqlite")
def test_kills_at_random_moments_lose_nothing(home):
    """`python -m benchmarks.server_kills` does 50."""
    with Served(home) as server:
        kill = partial(server_or_grader, server)
        counts = trial([server], kill, ["easy"], longest_gap=3, kills=4)
    assert counts["scored"] == counts["attempts charged"] >= max(1, counts["accepted"])


@pytest.mark.database("sqlite")
def test_there_is_no_server_without_the_sandbox(home):
    refused = kit("serve", "--port", 0, env={"PATH": ""}, preexec_fn=denying("landlock"))
    assert (refused.returncode, "bubblewrap is not installed" in refused.stderr) == (2, True)
    assert "no Landlock" in refused.stderr


def test_a_participants_commands(contest, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.py").write_bytes(TINY)
    (tmp_path / "cheat.py").write_bytes(FORBIDDEN)
    with pytest.raises(UsageError, match="kit login URL"):
        cli("submit")
    with listening((contest := Contest(open_registration=True)).app) as url:
        with pytest.raises(Refused, match="unknown"):
            cli("login", url, "--key", "kit_wrong")
        first = json.loads(cli("login", url[7:], "--register", "[red]ada", "--json").stdout)
        assert first["api_key"] not in cli("login", "--rotate").stderr
        stopped = cli("submit", "cheat.py")
        assert (stopped.exit_code, "cheat.py:20" in stopped.stdout) == (1, True)

        assert "Number 1 in the queue" in cli("submit", "--label", "[bold]first").stdout
        with pytest.raises(Refused, match="One run at a time"):
            cli("submit")
        assert "cost no attempt" in cli("cancel").stdout
        for tier, outcome, words in [
            ("easy", result(0.25), "T=64"),
            ("medium", result(error=error(message="\x1b[2J")), "model.py:12"),
            ("hard", result(0.123456), "12.35%"),
        ]:
            uuid = json.loads(cli("submit", "--tier", tier, "--json").stdout)["submission_id"]
            contest.finish(outcome)
            shown = cli("status", uuid[:8]).stdout
            assert (words in shown, "\x1b" in shown) == (True, False)
            assert cli("status", "--wait").stdout == shown
        listed = cli("status").stdout
        assert re.search(r"\[bold\]first +easy +cancelled", listed)
        assert "59 easy, 5 medium, 0 hard" in listed
        assert re.search(r"1 +\[red\]ada +12.35%", cli("leaderboard").stdout)
        admin("season", "reset", "--reason", "again", "--yes")
        assert json.loads(cli("leaderboard", "--json").stdout) == []
        assert "ada" in cli("leaderboard", "--season", 1).stdout

        with pytest.raises(UsageError, match="no key for this server"):
            cli("status", "--server", url.replace("127.0.0.1", "localhost"))
    with pytest.raises(Refused, match="no answer from"):
        cli("status")


def test_a_key_crosses_a_network_in_the_clear_only_if_asked():
    assert _address("contest.example.org/") == "https://contest.example.org"
    assert _address("HTTP://contest.example.org:8000") == "http://contest.example.org:8000"
    with pytest.raises(UsageError, match="not a server's address"):
        _address("ftp://")
