"""Chooses the moduli of each of a recipe's groups, keeping the groups separate.

No modulus is in two groups. In a group with `new_primes`, the larger prime of each modulus divides
no modulus that is trained on.
"""

from collections.abc import Callable
from functools import partial

from kit.data.moduli import SMALLEST_FACTOR, Modulus, candidates
from kit.data.recipe import Moduli, RecurrenceRecipe, amount
from kit.data.stream import Stream
from kit.errors import reading

Test = Callable[[Modulus], bool]


def choose_moduli(
    recipe: RecurrenceRecipe, deep: Test, stream: Stream
) -> dict[str, list[list[Modulus]]]:
    """Returns the moduli of each size of each group."""
    trained_groups = recipe.trained_groups
    taken, trained_primes, new_primes = set[Modulus](), set[int](), set[int]()

    def is_free(modulus: Modulus, name: str) -> bool:
        if name in trained_groups and new_primes & {modulus.p, modulus.q}:
            return False
        if recipe.moduli[name].new_primes and modulus.q in trained_primes:
            return False
        return modulus not in taken

    chosen: dict[str, list[list[Modulus]]]
    chosen = {name: [[] for _ in group.sizes] for name, group in recipe.moduli.items()}
    for name, size in _order(recipe):
        group, free = recipe.moduli[name], partial(is_free, name=name)
        with reading(f"moduli.{name}"):
            if group.factors:
                moduli = [_fixed(group, size, free, deep)]
            else:
                moduli = _sampled(group, size, free, deep, stream.child("moduli", name, size))
        chosen[name][size] = moduli
        taken.update(moduli)
        if name in trained_groups:
            trained_primes.update(prime for m in moduli for prime in (m.p, m.q))
        if group.new_primes:
            new_primes.update(m.q for m in moduli)
    return chosen


def _order(recipe: RecurrenceRecipe) -> list[tuple[str, int]]:
    """Returns the order in which to fill the groups: fixed moduli, then the trained group."""
    groups, trained = recipe.moduli, recipe.splits["train"].moduli
    names = sorted(groups, key=lambda name: (not groups[name].factors, name != trained, name))

    def plenty(cell: tuple[str, int]) -> tuple[bool, bool, int]:
        group = groups[cell[0]]
        return not group.factors, not group.deep, group.sizes[cell[1]]

    cells = [(name, size) for name in names for size in range(len(groups[name].sizes))]
    # Where groups compete for primes, small deep moduli are the scarcest, and so go first.
    return sorted(cells, key=plenty) if any(g.new_primes for g in groups.values()) else cells


def _fixed(group: Moduli, size: int, free: Test, deep: Test) -> Modulus:
    modulus = Modulus.of(*group.factors[size])
    if not free(modulus):
        raise ValueError(f"pair {size + 1} of factors is listed twice, or breaks new_primes")
    if group.deep and not deep(modulus):
        raise ValueError(f"pair {size + 1} of factors is not deep under this law")
    return modulus


def _sampled(group: Moduli, size: int, free: Test, deep: Test, stream: Stream) -> list[Modulus]:
    count, bits = group.count and amount(group.count, size), group.bits[size]
    smallest_factor = group.smallest_factor or (SMALLEST_FACTOR if group.deep else None)
    patience = max(20, 10**6 // bits**2)  # candidates for each deep one; large ones are costly
    chosen: list[Modulus] = []
    for tried, modulus in enumerate(candidates(bits, stream, smallest_factor)):
        if free(modulus) and (not group.deep or deep(modulus)):
            chosen.append(modulus)
        if len(chosen) == count or (group.deep and tried > patience * (len(chosen) + 1)):
            break
    if len(chosen) < (count or 1):
        kind = "deep moduli" if group.deep else "moduli"
        raise ValueError(f"only {len(chosen)} {kind} of {bits} bits are left to choose from")
    return chosen
