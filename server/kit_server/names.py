"""Validates account names, and detects names that are equal or look alike."""

import unicodedata

from kit_server.refusal import JOINERS, Refusal, one_line

MAX_NAME = 48
# Characters that fonts leave blank, besides those that `disarm` removes.
_BLANK = dict.fromkeys([0x17B4, 0x17B5, *range(0x180B, 0x1810), 0xFFFC, 0x16FE4, 0x1D159])


def checked(name: str) -> str:
    """Returns a new account's name with its spaces tidied, or refuses it."""
    name = one_line(name, "a name", MAX_NAME)
    if all(unicodedata.category(each)[0] in "MZ" for each in skeleton(name)):  # marks and spaces
        raise Refusal("invalid", "Give a name that does not look blank.")
    return name


def fold(name: str) -> str:
    """Normalises a name for looking up an account, so that all its spellings are equal."""
    return unicodedata.normalize("NFKC", name).casefold().translate(JOINERS)


def skeleton(name: str) -> str:
    """Returns a form of the name that all its look-alikes share (Unicode's UTS #39 skeleton)."""
    import disarm  # imported here, since it would slow every command

    return disarm.skeleton_key(name.translate(_BLANK), digit_policy="tr39")
