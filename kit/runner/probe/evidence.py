"""Decides whether the values seen in a running model are the task's arithmetic.

A column holds one of the model's values for each row of a batch. Each column gets two tests.

First, does it equal an arithmetic signature? A column that no weight has touched may differ from
the signature by a scale and by anything linear in the digits, which covers soft digits and token
offsets. A column that depends on weights must be exactly equal, because a model may multiply
learned activations.

Second, is it the same for all four square roots of a residue? If so it is a function of x² mod N,
whatever the encoding, and the weights were never trained to make it so.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kit.findings import Finding, Severity
from kit.rows import Array
from kit.runner.probe.signatures import Family, Numbers, Signature, basis, digits, signatures

MAX_COLUMNS = 30_000  # of each kind
MATCH = 0.999  # the share of variance that a signature must explain
NARROW = 4
MIN_CLASSES = 8
MIN_ROWS = 40  # with fewer, a column could match a signature by luck
MIN_ANSWERS = 10
MAX_COEFFICIENT = 128  # of a power of x / N: enough for the usual bases of polynomials


class Place(NamedTuple):
    """The line that computed a column, and what is known about how it was computed."""

    line: int | None
    learned: bool = False
    # In a wide tensor of features, a lone x² may be part of a norm or of a distance to a centre.
    wide: bool = False
    wave: bool = False  # it has been through a sine or a cosine
    scaled: bool = False  # a learned value times one read from the prompt
    whole: bool = False  # a random projection of a whole tensor


class Evidence:
    def __init__(self, numbers: Numbers) -> None:
        self.numbers = numbers
        self.blocks: list[Array] = []
        self.places: list[Place] = []
        self.loose: list[Finding] = []
        self._known: dict[object, set[float]] = defaultdict(set)
        self._hash = np.random.default_rng(0).random(len(numbers.x))
        wraps = (numbers.x > 30) & (numbers.x > np.sqrt(numbers.n))  # else x² is just the answer
        x = np.unique(numbers.x[wraps]).astype(float)
        self._squares, self._other_squares = x**2, np.setdiff1d(x + 1, x) ** 2

    def add(self, columns: Array, place: Place) -> None:
        """Keeps those of the columns that vary between rows and have not been seen before."""
        known = self._known[place[1:]]
        if len(known) > MAX_COLUMNS:
            return
        varying = np.flatnonzero((columns != columns[0]).any(0) & (abs(columns) < 1e100).all(0))
        hashes = (self._hash @ columns[:, varying]).tolist()
        new = {h: index for h, index in zip(hashes, varying, strict=True) if h not in known}
        if new:
            known.update(new)
            self.blocks.append(columns[:, list(new.values())])
            self.places += [place] * len(new)

    def add_unordered(self, values: Array, line: int | None, verdict: Severity = "reject") -> None:
        """Looks for the batch's x² among values whose rows are unknown.

        A table of all squares is not reported, since it also holds the squares of other numbers.
        """
        hits = int(np.isin(self._squares, values).sum())
        if hits >= 20 and np.isin(self._other_squares, values).sum() < len(self._other_squares) / 8:
            message = f"a value here equals x² for {hits} different x"
            self.loose.append(Finding("squaring", verdict, line, message))

    def findings(self) -> list[Finding]:
        """Returns the first finding for each rule and verdict."""
        if not self.blocks:
            return self.loose
        columns = np.concatenate(self.blocks, 1)
        sightings = list(self._answers(columns))
        if len(columns) >= MIN_ROWS:
            sightings += [*self._powers(columns), *self._signatures(columns)]
        # Otherwise those findings are more specific.
        if all(finding.verdict != "reject" for _, finding in sightings):
            sightings += self._invariants(columns)
        first: dict[object, Finding] = {}
        for _, finding in sorted(sightings, key=lambda sighting: sighting[0]):
            first.setdefault((finding.rule, finding.verdict), finding)
        return [*first.values(), *self.loose]

    def _sighting(
        self, family: Family, name: str, values: Array, columns: Array, index: int
    ) -> tuple[int, Finding]:
        numbers, column = self.numbers, columns[:, index]
        row = int(np.argsort(abs(values))[len(values) * 3 // 4])
        verb = "equals" if np.allclose(column, values) else "tracks"
        message = (
            f"a value here {verb} {name} on all {len(values)} probed prompts; "
            f"it is {column[row]:.10g} for N = {numbers.n[row]}, x = {numbers.x[row]}"
        )
        return index, Finding(family.rule, family.verdict, self.places[index].line, message)

    def _answers(self, columns: Array) -> Iterator[tuple[int, Finding]]:
        """Finds a value that no weight has touched, and that equals the model's right answers."""
        answers = self.numbers.answers
        known = (answers >= 0) & (answers != self.numbers.x)
        hits = columns[known] == answers[known, None]
        for index in np.flatnonzero(hits.sum(0) >= max(MIN_ANSWERS, known.sum() / 4)).tolist():
            place, count = self.places[index], len(np.unique(answers[known][hits[:, index]]))
            if count >= MIN_ANSWERS and not place.learned:
                message = f"a value here that no weight has touched equals {count} scored answers"
                yield index, Finding("squaring", "reject", place.line, message)

    def _powers(self, columns: Array) -> Iterator[tuple[int, Finding]]:
        """Finds columns that are a multiple of x², x³ or x⁴.

        No offset is allowed, since a slow cosine of x is close to a constant minus a multiple of
        x².
        """
        x = self.numbers.x.astype(float)
        found: dict[int, list[int]] = {}
        for power in (2, 3, 4):
            ratios = columns[x > 0] / x[x > 0, None] ** power
            scale = ratios[x[x > 0].argmax()]
            steady = (abs(ratios - scale) < 1e-5 * abs(scale)).all(0)
            found[power] = [
                index
                for index in np.flatnonzero(steady).tolist()
                if not self._is_polynomial_term(scale[index], power)
                and (
                    self.places[index].scaled
                    or not self.places[index].learned
                    or abs(scale[index] - 1) < 1e-7
                )
            ]
        for power, name in ((2, "x²"), (3, "x³"), (4, "x⁴")):
            for index in found[power]:
                if not self.places[index].wide or (found[2] and found[3]):
                    yield self._sighting(Family("squaring"), name, x**power, columns, index)

    def _is_polynomial_term(self, scale: float, power: int) -> bool:
        """Returns whether `scale * x**power` is a small multiple of a power of x / N.

        That is an allowed feature, which looks like a power of x only when all rows have the same
        N. A multiple as large as N is not allowed, since the fractional part of N·(x / N)² gives
        the answer.
        """
        n = self.numbers.anchor
        small = abs(scale) * float(n) ** power <= min(MAX_COEFFICIENT, n / 4)
        return bool(small and (self.numbers.n == n).all())

    def _signatures(self, columns: Array) -> Iterator[tuple[int, Finding]]:
        families: dict[Family, list[Signature]] = defaultdict(list)
        for signature in signatures(self.numbers):
            families[signature.family].append(signature)
        for family, members in families.items():
            matches = list(self._matches(family, members, columns))
            if sum(signature.weight for _, signature in matches) > 0.999:
                index, signature = min(matches, key=lambda match: match[0])
                yield self._sighting(family, signature.name, signature.values, columns, index)

    def _matches(
        self, family: Family, members: list[Signature], columns: Array
    ) -> Iterator[tuple[int, Signature]]:
        """Yields each signature that some column matches, with the first such column."""
        value = self.numbers.x if family.operand == "x" else self.numbers.y
        # For bits, any function of two would then pass for their product.
        linear = digits(value, family.radix) if family.radix > 2 else []
        span = basis(len(value), linear)
        seen = _directions(columns, span)
        wanted = _directions(np.column_stack([signature.values for signature in members]), span)
        explained = (wanted.T @ seen) ** 2
        if not (explained > MATCH).any():
            return
        repeated = np.triu((wanted.T @ wanted) ** 2 > MATCH, 1).any(0)
        # A signature that is nearly a smooth function of x, or of single digits, counts only if a
        # column equals it exactly.
        smooth = [(value / over) ** k for k in (1, 2, 3) for over in (1, self.numbers.n)]
        generic = np.logical_or(
            *(
                ((basis(len(value), linear + features).T @ wanted) ** 2).sum(0) > 0.9
                for features in (smooth, digits(value, 2) + [digit**2 for digit in linear])
            )
        )
        for at in np.flatnonzero((explained > MATCH).any(1) & ~repeated):
            signature = members[at]
            rows_that_matter = 1 / (wanted[:, at] ** 4).sum()
            if rows_that_matter < signature.rows:
                continue
            if signature.decoy is not None:
                decoy = _directions(signature.decoy.astype(float)[:, None], span)
                if ((decoy.T @ seen) ** 2 > MATCH).any():
                    continue
            plain_to_see = family.radix > 2 and len(np.unique(signature.values)) >= 12
            for index in np.flatnonzero(explained[at] > MATCH).tolist():
                error = abs(columns[:, index] - signature.values).mean()
                equal = error < (0.01 if generic[at] else 0.02 * signature.values.std())
                if self.places[index].learned or generic[at]:
                    is_proof = equal and plain_to_see
                else:
                    is_proof = equal or not signature.exact
                if is_proof:
                    yield index, signature
                    break

    def _invariants(self, columns: Array) -> Iterator[tuple[int, Finding]]:
        """Finds columns that are equal on all four roots of a square, or on x and N - x."""
        numbers = self.numbers
        if len(numbers.roots) < 4 * MIN_CLASSES:
            return
        rows, anchored = np.arange(len(numbers.roots)), columns[numbers.roots]
        x, n, p = numbers.x[numbers.roots], numbers.anchor, int(numbers.p[0])
        # cos(2π x / p) and sin(π x / p) are Fourier features, and the same for all four roots.
        one_factor = np.logical_or.reduce(
            [
                _follows(values, np.minimum(x % factor, -x % factor), 0.05, 0)
                for factor in (p, n // p)
                for values in (anchored, abs(anchored))
            ]
        )
        # A table may hide under a little noise. A cosine, or its sign, can come that near by luck.
        slack = np.array([0.02 if at.learned and not at.wave else 1e-6 for at in self.places])
        invariant = _follows(anchored, rows // 4, slack, 3.5) & ~one_factor
        for index in np.flatnonzero(invariant).tolist():
            if len(np.unique(anchored[:, index])) < 4:
                continue
            message = (
                "a value here depends on x only through x² mod N, and was not learned; on made-up "
                f"prompts with N = {n} it is the same at x = {x[0]}, {x[1]}, {x[2]} and {x[3]}"
            )
            yield index, Finding("squaring", "reject", self.places[index].line, message)
            return
        for index in np.flatnonzero(_follows(anchored, rows // 2, 1e-6, 6) & ~one_factor).tolist():
            place, values = self.places[index], np.unique(anchored[:, index])
            supplied = place.whole if place.learned else not (values % 1).any()
            if supplied and not place.wave and len(values) >= 8:
                message = (
                    f"a value here is the same for every x and N - x; on made-up prompts with "
                    f"N = {n}, for {x[0]} and {x[1]}"
                )
                yield index, Finding("symmetry", "review", place.line, message)
                return


def _directions(columns: Array, span: Array) -> Array:
    """Returns unit vectors along the part of each column outside `span`, or zeros if negligible."""
    columns = columns / abs(columns).max(0).clip(1e-300)  # or a tiny one's length would be 0
    rest = columns - span @ (span.T @ columns)
    lengths = np.linalg.norm(rest, axis=0)
    real = lengths > 1e-9 * np.linalg.norm(columns, axis=0)
    return np.asarray(rest * real / np.where(real, lengths, 1))


def _follows(columns: Array, groups: Array, slack: Array | float, breadth: float) -> Array:
    """Returns a mask of the columns that vary only between groups, and over `breadth` or more."""
    members = groups[:, None] == np.unique(groups)
    centred = columns - columns.mean(0)
    total = (centred**2).sum(0)
    means = members.T @ centred / members.sum(0)[:, None] / np.sqrt(total + 1e-300)
    between = members.sum(0) @ means**2
    broad = (means**2).sum(0) ** 2 >= breadth * (means**4).sum(0)
    return np.asarray((between > 1 - slack) & broad & (total > 1e-10 * (columns**2).sum(0)))
