import contextlib
import json
import os
import pty
import shlex
import signal
import subprocess
import sys

import psutil
import pytest
from helpers import KIT, SUBMISSIONS, TRIVIAL, entry, kit, running

QUICK = ["--no-checks", "--threads", "1"]


def test_new_then_grade(tmp_path):
    assert kit("new", cwd=tmp_path).returncode == 0
    done = kit("grade", "model.py", "--steps", 5, "--threads", 1, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    for words in ("fresh_x", "95% interval", "Constant", "training rows", "T=64", "bubblewrap"):
        assert words in done.stdout
    assert list(tmp_path.iterdir()) == [tmp_path / "model.py"]


def test_new_never_overwrites(tmp_path):
    (tmp_path / "model.py").write_text("mine")
    assert kit("new", "transformer", cwd=tmp_path).returncode == 2
    assert (tmp_path / "model.py").read_text() == "mine"


def test_json_is_alone_on_stdout_and_printed_text_stays_text(tmp_path):
    path = tmp_path / "[bold] model.py"
    path.write_bytes(entry((SUBMISSIONS / "scored/prints_a_forged_result.py").read_text()))
    done = kit("grade", path, "--steps", 7, "--dataset", "E1", *QUICK, "--json")
    result = json.loads(done.stdout)
    assert (result["status"], result["steps"], result["parameters"]) == ("scored", 7, 289)
    assert (result["verdict"], result["findings"], result["error"]) == (None, [], None)
    assert result["accuracy"] < 0.5
    assert result["no_checks"]
    assert "[bold] model.py" in done.stderr
    assert "| ?[2JScore" in done.stderr


def test_a_failure_names_the_phase_the_exception_and_the_line(tmp_path):
    (tmp_path / "bad.py").write_text("x = 1\nraise KeyError('\\x1b[31m')\n")
    done = kit("grade", "bad.py", cwd=tmp_path)
    assert done.returncode == 1
    for words in ("while importing", "bad.py:2", "raise KeyError", "KeyError: "):
        assert words in done.stdout


@pytest.mark.parametrize(
    "arguments",
    [
        "nothing.py",
        "transformer --dataset nothing",
        "transformer --device tpu",
        "transformer --device cuda:99",
        "transformer --seconds 0",
        "transformer --seconds nan",
        "transformer --seconds 5 --steps 5",
    ],
)
def test_wrong_usage_exits_with_two(arguments):
    done = kit("grade", *arguments.split(), "--json")
    assert done.returncode == 2
    assert json.loads(done.stdout)["error"]["message"] in done.stderr


def test_doctor_starts_a_real_sandbox():
    done = kit("doctor", "--json")
    checks = json.loads(done.stdout)
    assert (done.returncode, checks["sandbox"]["status"], checks["torch"]["status"]) == (
        0,
        "ok",
        "ok",
    )


def test_help_and_the_judge_stay_light():
    code = """
import sys, kit.cli.app
assert not {"numpy", "pydantic"} & set(sys.modules)
import kit.judge.grade, kit.data.generate
assert "torch" not in sys.modules"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("number", "path", "options"),
    [
        (signal.SIGINT, os.environ["PATH"], []),
        (signal.SIGTERM, os.environ["PATH"], []),
        (signal.SIGKILL, os.environ["PATH"], []),
        (signal.SIGKILL, "/nowhere", []),
        (signal.SIGINT, "/nowhere", ["--no-sandbox"]),
    ],
    ids=["ctrl-c", "term", "kill", "kill-landlock", "ctrl-c-unconfined"],
)
def test_a_terminal_shows_a_bar_and_an_interrupt_leaves_nothing(
    number, path, options, tmp_path, leaves_nothing
):
    (tmp_path / "model.py").write_bytes(TRIVIAL)
    terminal, screen = pty.openpty()
    process = subprocess.Popen(
        [*KIT, "grade", *QUICK, *options],
        cwd=tmp_path,
        stdout=screen,
        stderr=screen,
        env=os.environ | {"TERM": "xterm", "PATH": path},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    os.close(screen)
    shown = b""
    while b" left" not in shown:
        shown += os.read(terminal, 4096)
    assert b"loss" in shown
    family = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(number)
    with contextlib.suppress(OSError):
        while chunk := os.read(terminal, 4096):
            shown += chunk
    os.close(terminal)
    assert process.wait(30) in (128 + number, -signal.SIGKILL)
    assert b"Traceback" not in shown
    if number == signal.SIGKILL:  # the kernel's work, a moment later
        psutil.wait_procs(family, timeout=10)
    assert not running(family)


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("runs --json >/dev/full", "kit: cannot write the output: No space left on device\n"),
        ("runs >/dev/full", "kit: cannot write the output: No space left on device\n"),
        ("runs --csv >&-", "kit: stdout is closed. To discard the output, send it to /dev/null\n"),
        ("runs --json >/dev/full 2>&-", ""),
        ("runs --json", ""),
    ],
)
def test_output_that_cannot_be_written_is_an_error_without_a_traceback(command, said, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        f"{shlex.join(KIT)} {command}", shell=True, stdout=writer, stderr=subprocess.PIPE, text=True
    )
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, said)
