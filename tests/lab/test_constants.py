import ast

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kit.cli import jobs
from kit.errors import UsageError
from kit.lab.constants import Constants

SOURCE = '''"""WIDTH = 1, in a docstring."""
NAME = "größe"; WIDTH = 8  # the comment
LOW, HIGH = 1e-2, 2
SIZES: tuple = (
    1,  # the first
    2,
)
TWICE = UNREAD_TOO = 1
AGAIN = 1
AGAIN += 1
COUNT, UNREAD = 0, 0
DOUBLE = [WIDTH] * 2

def use():
    global COUNT
    WIDTH = 3
    return NAME, LOW, HIGH, SIZES, TWICE, AGAIN, COUNT, WIDTH, DOUBLE
'''
SAVED = {
    "clean": SOURCE.encode(),
    "windows": SOURCE.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": SOURCE.replace("\n", "\r").encode(),
    "declared": f"# coding: latin-1\n\f\n{SOURCE}".encode("latin-1"),
}
PLAIN = st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text(max_size=5)
VALUES = st.recursive(PLAIN, lambda v: st.lists(v, max_size=3) | st.tuples(v), max_leaves=4)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    st.sampled_from(list(SAVED.values())),
    st.dictionaries(st.sampled_from(["NAME", "WIDTH", "LOW", "HIGH", "SIZES"]), VALUES),
)
def test_the_file_runs_with_the_new_values_on_the_same_lines(source, values):
    changed = Constants(source).rewritten(values)
    exec(source, before := {})
    exec(changed, after := {})
    for name in ("NAME", "WIDTH", "LOW", "HIGH", "SIZES"):
        assert repr(after[name]) == repr(values.get(name, before[name]))
    assert after["DOUBLE"] == [after["WIDTH"]] * 2
    assert [n.lineno for n in ast.parse(changed).body] == [n.lineno for n in ast.parse(source).body]
    assert b"# the comment" in changed and b"# the first" in changed


@pytest.mark.parametrize("source", SAVED.values(), ids=SAVED)
def test_no_other_byte_changes(source):
    changed = Constants(source).rewritten({"WIDTH": np.int64(64), "LOW": 0.01})
    assert changed == source.replace(b"WIDTH = 8", b"WIDTH = 64")


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"WIDHT": 1}, "Did you mean WIDTH"),
        ({"width": 1}, "Did you mean WIDTH"),
        ({"TWICE": 1}, "no top-level constant"),
        ({"AGAIN": 1}, "more than once"),
        ({"COUNT": 1}, "more than once"),
        ({"UNREAD": 1}, "nothing in the file reads"),
        ({"WIDTH": print}, "must be a number"),
        ({"WIDTH": float("nan")}, "must be a number"),
    ],
)
def test_what_would_not_take_effect_is_refused(values, words):
    with pytest.raises(UsageError, match=words):
        Constants(SAVED["clean"]).rewritten(values)


@pytest.mark.parametrize(
    ("setting", "values"),
    [
        ("WIDTH = 64, -1e-3,", [64, -0.001]),
        ("WIDTH=true,FALSE,None,'a,b'", [True, False, None, "a,b"]),
        ("SIZES=(1,2),[3]", [(1, 2), [3]]),
        ("NAME=row, by-batch,3", ["row", "by-batch", "3"]),
        ("NAME='a,b',None", ["a,b", None]),
    ],
)
def test_values_as_people_type_them(setting, values):
    assert list(jobs.grid(SAVED["clean"], [setting]).values()) == [values]


@pytest.mark.parametrize(
    "typed",
    ["WIDTH", "WIDTH=", "WIDTH=big", "WIDTH=exit()", "WIDTH=1]+[2", "LOW=1 LOW=2", "LOW=1,2"],
)
def test_other_words_are_refused(typed):
    with pytest.raises(UsageError):
        jobs.constants(SAVED["clean"], typed.split())


DATACLASS = """from dataclasses import dataclass
@dataclass(frozen=True)
class Config:
    depth: int = 1
    width: int = 2
    act: str = "gelu"
    idle: int = 0
CFG = Config({})
R = CFG.depth, CFG.width, CFG.act
"""


@pytest.mark.parametrize(
    "arguments", ["", "5", "(5)", "5, # a, b\n", "5 # a, b\n", "5, 6", "width=(6),", "act='x'"]
)
def test_fields_of_a_dataclass_are_constants(arguments):
    constants = Constants(DATACLASS.format(arguments).encode())
    assert constants.read("CFG.act=relu,tanh") == ("CFG.act", ["relu", "tanh"])
    source = constants.rewritten({"CFG.width": 128, "CFG.act": "relu"})
    exec(source, names := {})
    assert names["R"] == (5 if "5" in arguments else 1, 128, "relu")
    assert source.count(b"\n") == constants.source.count(b"\n")


def test_the_default_of_a_field_is_a_constant():
    exec(Constants(DATACLASS.format("").encode()).rewritten({"Config.width": 7}), names := {})
    assert names["R"] == (1, 7, "gelu")


@pytest.mark.parametrize(
    ("arguments", "name", "message"),
    [
        ("", "CFG.widht", "Did you mean CFG.width"),
        ("", "CFG.idle", "nothing in the file reads"),
        ("width=3", "Config.width", "gives its own width"),
        ("**{}", "CFG.width", "as NAME=VALUE"),
    ],
)
def test_a_field_that_cannot_take_effect_is_refused(arguments, name, message):
    with pytest.raises(UsageError, match=message):
        Constants(DATACLASS.format(arguments).encode()).rewritten({name: 9})
