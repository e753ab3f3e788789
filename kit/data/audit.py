"""Measures whether a dataset tests what it claims to. It reads the rows, never the recipe.

Each split is examined on an even sample, which is all of it at the bundled sizes. The training
rows are streamed past that sample, so memory does not grow with them.
"""

from collections import defaultdict
from itertools import islice
from statistics import fmean

from pydantic import BaseModel

from kit.data import answers
from kit.data.cycles import cycles
from kit.data.dataset import Dataset, rung
from kit.data.laws import Law
from kit.data.periods import Periods
from kit.rows import Rows

SAMPLE_ROWS = 20_000
SAMPLE_STEPS = 1_000_000  # of the law, for one split's sample
SAMPLE_MODULI = 500
MAX_WALK = 1024  # steps of one scored row
TRAINING_STEPS = 100_000_000  # walked in all; each training row gets an equal share

Row = tuple[int, int, int, int]  # N, x, T, answer
State = tuple[int, int]  # N, x


class SplitAudit(BaseModel):
    """The audit of one split, as shares of the examined rows.

    Fields that need N, x and T are None for other tasks.
    """

    scored: bool
    rows: int
    examined: int
    answers: int  # distinct
    constant: float  # the score of the dataset's best constant
    commonest: float  # the score of the most frequent training answer
    trained_prompts: float
    shared_prompts: float  # with another scored split or rung
    lookup: float  # the answer was a training label for the same question, or the same N and x
    depths: list[int] | None = None
    trained_n: float | None = None
    trained_x: float | None = None  # some training row starts from the same N and x
    visited_x: float | None = None  # some training row's trajectory holds it
    composed: float | None = None  # every step of it was taken by some training row
    periodic: float | None = None  # composed, or each step is known modulo each prime of N
    repeated: float | None = None  # of deeper rows: the answer is also that of a trained depth
    mislabelled: float | None = None


class ModulusAudit(BaseModel):
    n: int
    trained: bool
    period: int | None
    same_depths: list[list[int]]
    exact: bool


class Audit(BaseModel):
    dataset: str
    splits: dict[str, SplitAudit]
    ranked: bool = False
    memorising: float | None = None  # the score of `composed` over the scored splits
    periods: float | None = None  # the same for `periodic`
    trained_depths: list[int] = []
    train_mislabelled: float | None = None
    moduli: list[ModulusAudit] = []
    moduli_in_all: int = 0
    unpadded: bool = False  # one modulus has answers of different lengths
    sampled: bool = False


def audit(dataset: Dataset) -> Audit:
    samples = {n: rows.spread(SAMPLE_ROWS) for n, rows in dataset.splits.items() if n != "train"}
    report = Audit(dataset=dataset.name, splits=_audit_tokens(dataset, samples))
    report.ranked = dataset.tier.secret
    report.sampled = any(split.examined < split.rows for split in report.splits.values())
    if not dataset.info.task:
        try:
            recurrence = _Recurrence(dataset, samples)
        except ValueError:  # a folder of some other kind of prompt
            return report
        recurrence.add_to(report)
    return report


def _audit_tokens(dataset: Dataset, samples: dict[str, Rows]) -> dict[str, SplitAudit]:
    task, keys = dataset.info.task, {n: rows.prompts.to_bytes() for n, rows in samples.items()}
    owners: defaultdict[bytes, set[str]] = defaultdict(set)
    for name, prompts in keys.items():
        for key in prompts:
            owners[key].add(name)
    trained = dataset.trained_on(owners.keys())
    constant = answers.best_constant(dataset.scored.values())
    commonest = answers.commonest(dataset.train.answers)
    return {
        name: SplitAudit(
            scored=not rung(name),
            rows=len(dataset.splits[name]),
            examined=len(rows),
            answers=len(set(map(tuple, rows.answers.to_lists()))),
            constant=answers.constant_accuracy(rows, constant, task),
            commonest=answers.constant_accuracy(rows, commonest, task),
            trained_prompts=(share := fmean(key in trained for key in keys[name])),
            shared_prompts=fmean(len(owners[key]) > 1 for key in keys[name]),
            lookup=share,
        )
        for name, rows in sorted(samples.items(), key=lambda item: rung(item[0]) or ("", 0))
    }


def _mislabelled(paths: list[tuple[Row, list[int]]]) -> float | None:
    wrong = [row[3] != path[-1] for row, path in paths if row[2] <= MAX_WALK]
    return fmean(wrong) if wrong else None


class _Recurrence:
    def __init__(self, dataset: Dataset, samples: dict[str, Rows]) -> None:
        self.law, decode = Law.parse(dataset.info.law), dataset.info.disguise.decode
        self.rows = {name: decode(rows) for name, rows in samples.items()}
        if any(n < 2 for rows in self.rows.values() for n, *_ in rows):
            raise ValueError("not a modulus")
        self.lengths = {
            (row[0], length)
            for name, rows in samples.items()
            for row, length in zip(self.rows[name], rows.answers.lengths.tolist(), strict=True)
        }
        self.paths = {name: self._walk(rows) for name, rows in self.rows.items()}
        wanted = {(n, x) for rows in self.rows.values() for n, x, *_ in rows}
        wanted |= {(r[0], x) for paths in self.paths.values() for r, path in paths for x in path}

        self.depths: set[int] = set()
        self.moduli: set[int] = set()
        self.labels: defaultdict[State, set[int]] = defaultdict(set)
        self.visited: set[State] = set()
        self.stepped: set[State] = set()
        self.periods = Periods(
            (row[0], path) for paths in self.paths.values() for row, path in paths
        )
        self.train_paths = self._walk(decode(dataset.train.spread(SAMPLE_ROWS)))
        cost = self.law.cost(max(row[0] for row, _ in self.train_paths).bit_length())
        self.reach = max(1, min(MAX_WALK, TRAINING_STEPS // (cost * len(dataset.train))))
        scored_moduli = {n for n, _ in wanted}
        for chunk in dataset.train.chunks():
            for n, x, depth, answer in decode(chunk):
                self.depths.add(depth)
                if n in scored_moduli:
                    self.moduli.add(n)
                    self._learn(n, x, depth, answer, wanted)
                if self.periods.concerns(n):
                    path = islice(self.law.orbit(x, n), min(depth, self.reach) + 1)
                    self.periods.learn(n, list(path))

    def _walk(self, rows: list[Row]) -> list[tuple[Row, list[int]]]:
        cost = sum(min(MAX_WALK, depth) * self.law.cost(n.bit_length()) for n, _, depth, _ in rows)
        return [
            (row, list(islice(self.law.orbit(row[1], row[0]), min(MAX_WALK, row[2]) + 1)))
            for row in rows[:: max(1, -(-cost // SAMPLE_STEPS))]
        ]

    def _learn(self, n: int, x: int, depth: int, answer: int, wanted: set[State]) -> None:
        if (n, x) in wanted:
            self.labels[n, x].add(answer)
        if (n, answer) in wanted:
            self.visited.add((n, answer))
        for state in islice(self.law.orbit(x, n), min(depth, self.reach)):
            if (n, state) in wanted:
                self.stepped.add((n, state))

    def _chains(self, n: int, path: list[int]) -> bool:
        return all((n, x) in self.stepped for x in path[:-1])

    def add_to(self, report: Audit) -> None:
        deepest, visited = max(self.depths), self.visited | self.stepped
        for name, rows in self.rows.items():
            split, paths = report.splits[name], self.paths[name]
            split.depths = sorted({depth for _, _, depth, _ in rows})
            split.trained_n = fmean(n in self.moduli for n, *_ in rows)
            split.trained_x = fmean((n, x) in self.labels for n, x, *_ in rows)
            split.visited_x = fmean((n, x) in visited for n, x, *_ in rows)
            split.lookup = fmean(answer in self.labels.get((n, x), ()) for n, x, _, answer in rows)
            split.composed = fmean(self._chains(row[0], path) for row, path in paths)
            split.periodic = fmean(
                self._chains(n, path) or self.periods.answers(n, path) for (n, *_), path in paths
            )
            if deeper := [r[3] in path[: deepest + 1] for r, path in paths if r[2] > deepest]:
                split.repeated = fmean(deeper)
            split.mislabelled = _mislabelled(paths)
            report.sampled |= len(paths) < len(rows) or split.depths[-1] > MAX_WALK
        scored = [split for split in report.splits.values() if split.scored]
        report.memorising = fmean(split.composed or 0 for split in scored)
        report.periods = fmean(split.periodic or 0 for split in scored)
        report.train_mislabelled = _mislabelled(self.train_paths)
        report.trained_depths = sorted(self.depths)
        report.unpadded = len(self.lengths) > len(dict(self.lengths))
        self._add_moduli(report)
        report.sampled |= deepest > self.reach or not all(m.exact for m in report.moduli)

    def _add_moduli(self, report: Audit) -> None:
        starts: defaultdict[int, dict[int, None]] = defaultdict(dict)
        depths: defaultdict[int, set[int]] = defaultdict(set)
        for rows in self.rows.values():
            for n, x, depth, _ in rows:
                starts[n][x] = None
                depths[n].add(depth)
        report.moduli_in_all = len(starts)
        most = max(8, SAMPLE_MODULI // self.law.cost(max(starts).bit_length()))
        for n in sorted(starts)[:: -(-len(starts) // most)]:
            trained = n in self.moduli
            found = cycles(self.law, n, list(starts[n]), depths[n] | self.depths)
            report.moduli.append(
                ModulusAudit(
                    n=n,
                    trained=trained,
                    period=found.period,
                    same_depths=found.same,
                    exact=found.exact,
                )
            )
        report.sampled |= len(report.moduli) < len(starts)
