"""Accounts' names: none can pass for another, and every script can be written."""

import pytest
from contests import admin

from kit.errors import UsageError
from kit_server import accounts

CYRILLIC_ADA = "\N{CYRILLIC SMALL LETTER A}da"
ALIREZA = "علی\N{ZERO WIDTH NON-JOINER}رضا"


def test_a_name_that_looks_like_another_or_like_nothing_is_refused(contest):
    for name in ("ada", "Bob", "Olive", "paul"):
        admin("user", "add", name)
    alike = [CYRILLIC_ADA, "\u0410DA", "\u0392ob", "\u13aa\u13a0\u13aa", "0live", "pauI", "pau1"]
    alike += [f"ada{blank}" for blank in "\u3164\u2800\ufe0f\u034f\u17b4\u180b\U0001d159"]
    blank = ["\u3164", "\u2800 \u2800", "\u0301", "\u200c", "\u115f\u1160", "\ufe0f", "\uffa0"]
    refusals = dict.fromkeys(alike, "looks like one that is taken") | {"a\u200dda": "is taken"}
    for name, reason in (refusals | dict.fromkeys(blank, "Give a name")).items():
        with pytest.raises(UsageError, match=reason), contest.database.write() as db:
            accounts.register(db, name)


def test_names_that_look_different_are_all_allowed(contest):
    names = [
        ALIREZA,
        ALIREZA.replace("علی", "محمد"),
        "ක්\u200dෂ",
        "👩\u200d💻",
        "❤️",
        "Иван",
        "김",
        "王伟",
    ]
    names += ["Jose", "José", "ali", "all", "team 10", "team 11", "O'Neil", "Ωmega 김"]
    with contest.database.write() as db:
        for name in names:
            accounts.register(db, name)
    assert {user["name"] for user in admin("user", "list")} == set(names)


def test_a_joiner_is_kept_in_text_and_optional_when_naming_an_account(contest):
    person = contest.person(ALIREZA)
    contest.enter(person, 0.5)
    assert contest.board() == [(ALIREZA, 0.5)]
    assert person.run(person.submit(label=ALIREZA))["label"] == ALIREZA
    assert (
        admin("user", "ban", ALIREZA.replace("\u200c", ""), "--reason", ALIREZA)["name"] == ALIREZA
    )


def test_an_organiser_who_types_a_lookalike_is_told_and_changes_nothing(contest):
    contest.person(CYRILLIC_ADA)
    with pytest.raises(UsageError, match=f"{CYRILLIC_ADA} looks the same"):
        admin("user", "ban", "ada", "--reason", "spam")
    assert admin("user", "ban", CYRILLIC_ADA, "--reason", "spam")["status"] == "banned"
