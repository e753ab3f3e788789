"""Gathers a model's values into the columns that `kit.runner.probe.evidence` tests.

Any axis whose size is a multiple of the batch size is taken for the batch axis, which is why most
probes use a prime batch size. Only the rows that the judge has described are kept. Values with no
such axis are joined in the order in which one place in the code made them, which recovers the rows
of a Python loop. Learned tensors are large, so a column of one is kept only if it looks suspect on
a few rows.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kit.findings import Finding
from kit.rows import Array
from kit.runner.probe.evidence import NARROW, Evidence, Place
from kit.runner.probe.signatures import Numbers
from kit.runner.probe.tables import WINDOW, squares_in, table_in
from kit.runner.probe.taint import ERROR, LEARNED, PROMPT, WAVE

MAX_WIDTH = 4096
MAX_SERIES = 100_000
MAX_LEARNED_VISITS = 12  # per place in the code: a loop shows nothing new after its first turns
MAX_WIDE_VISITS = 48
MAX_SCANS = 128
MAX_SUSPECTS = 64


def array(tensor: Tensor) -> Array:
    tensor = tensor.detach()
    values = (tensor.real if tensor.is_complex() else tensor).cpu().double()
    return torch._C.TensorBase.numpy(values)  # `Tensor.numpy` is wrapped, to watch the file


def by_rows(tensor: Tensor, rows: int) -> Iterator[Tensor]:
    """Yields each possible view of the tensor with the batch axis first."""
    for axis, size in enumerate(tensor.shape):
        if size == rows:
            yield tensor.movedim(axis, 0)
        elif size and size % rows == 0:
            yield tensor.unflatten(axis, (rows, -1)).movedim(axis, 0)
            yield tensor.unflatten(axis, (-1, rows)).movedim(axis + 1, 0)


def columns_of(layout: Tensor, places: Array, most: int | None = None) -> Array:
    """Returns [rows, values] for some rows of a tensor that has the batch first."""
    chosen = layout[torch.from_numpy(places).to(layout.device)]
    return array(chosen.reshape(len(places), -1)[:, :most])


class Values:
    def __init__(
        self, numbers: Numbers | None, moduli: list[tuple[int, int]], *, trained: bool = False
    ) -> None:
        """With `trained`, learned values are mostly ignored, as they may encode anything."""
        self.evidence = Evidence(numbers) if numbers else None
        self.rows = numbers.size if numbers else 0
        self.places = numbers.places if numbers else np.zeros(1, int)
        first = [*(numbers.roots.tolist() if numbers else ()), *range(8)][:8]
        self.sample = self.places.take(first, mode="wrap")
        self.escaped = False  # a trained activation has gone to Python, whose values may be learned
        self.moduli, self.trained = moduli, trained
        self.tables: list[Finding] = []
        self.series: dict[tuple[int, Hashable], list[Any]] = defaultdict(list)
        self._visits = Counter[Hashable]()

    def has_rows(self, tensor: Tensor) -> bool:
        return bool(self.rows and tensor.numel() and tensor.numel() % self.rows == 0)

    def see_tensor(self, tensor: Tensor, taint: int, line: int, site: Hashable) -> None:
        self._visits[line, site] += 1
        visits = self._visits[line, site]
        if taint & LEARNED and visits > MAX_LEARNED_VISITS:
            return
        if taint & LEARNED and self.trained:
            # A learner may hold the digits of x², but hardly the exact number.
            if self.evidence and tensor.numel() <= NARROW * self.rows:
                self.evidence.add_unordered(array(tensor), line, "review")
            return
        if tensor.numel() > MAX_WIDTH * 4 and visits > MAX_WIDE_VISITS:
            return
        if tensor.is_complex() and not taint & LEARNED:
            tensor = torch.view_as_real(tensor.resolve_conj())
        layouts = list(by_rows(tensor, self.rows)) if self.rows else []
        for layout in layouts:
            if taint & LEARNED:
                self._see_learned(layout, taint, line)
            else:
                self._see_fixed(layout, line)
        if not (layouts or taint & LEARNED) and tensor.numel() <= 2**22:
            self._see_loose(array(tensor), line, site, first=visits <= MAX_SCANS)

    def see_escape(self, taint: int) -> None:
        """Notes that a tensor with this taint is being converted to Python or NumPy numbers."""
        self.escaped |= self.trained and taint & (PROMPT | LEARNED) == PROMPT | LEARNED

    def see_scaled(self, tensor: Tensor, line: int) -> None:
        """Records a learned value times one from the prompt, to test for a multiple of x²."""
        for layout in by_rows(tensor, self.rows) if self.evidence and not self.trained else ():
            assert self.evidence
            columns = columns_of(
                layout[(slice(None), *[slice(2)] * (layout.ndim - 1))], self.places
            )
            self.evidence.add(columns, Place(line, learned=True, scaled=True))

    def see_python(self, value: Any, line: int, site: Hashable) -> None:
        if self.escaped:
            return
        if isinstance(value, int | float | np.integer | np.floating):
            series = self.series[line, site]
            if len(series) < MAX_SERIES and -1e100 < value < 1e100:
                series.append(value)
        elif isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            self.see_tensor(torch.from_numpy(value.astype(float)), 0, line, site)

    def findings(self) -> list[Finding]:
        for (line, _), series in self.series.items():
            if len(series) < WINDOW:
                continue
            values = np.array(series, float)
            self._scan(values, line)
            if self.evidence:
                self.evidence.add_unordered(values, line)
                if len(values) % self.rows == 0:
                    for layout in (values.reshape(self.rows, -1), values.reshape(-1, self.rows).T):
                        self._add_fixed(layout[self.places], line)
        return (self.evidence.findings() if self.evidence else []) + self.tables

    def _scan(self, values: Array, line: int) -> None:
        if kind := table_in(values) or squares_in(values, self.moduli):
            self.tables.append(Finding("residue_table", "reject", line, f"it computes {kind}"))

    def _see_loose(self, values: Array, line: int, site: Hashable, first: bool) -> None:
        if first:
            self._scan(values, line)
        series = self.series[line, site]
        if len(series) + values.size <= MAX_SERIES:
            series += values.ravel().tolist()

    def _add_fixed(self, columns: Array, line: int) -> None:
        assert self.evidence
        self.evidence.add(columns[:, :MAX_WIDTH], Place(line, wide=columns.shape[1] > NARROW))

    def _see_fixed(self, tensor: Tensor, line: int) -> None:
        if not tensor.numel():
            return
        assert self.evidence
        columns = columns_of(tensor, self.places, MAX_WIDTH)
        self._add_fixed(columns, line)
        if columns.shape[1] <= NARROW:  # the rows may have been put in another order
            self.evidence.add_unordered(columns, line)
        elif columns.min() >= 0 and (
            tensor.is_floating_point() or columns.max() == 1
        ):  # it may be a one-hot code
            self._add_fixed(columns_of(tensor.float().argmax(-1), self.places), line)

    def _see_learned(self, tensor: Tensor, taint: int, line: int) -> None:
        assert self.evidence
        if not tensor.numel():
            return
        few = columns_of(tensor, self.sample, 8 * MAX_WIDTH).reshape(2, 4, -1)
        within, between = np.ptp(few, axis=1).sum(0), abs(few[0, 0] - few[1, 0])
        suspect = within < between / 4
        if not taint & ERROR:  # an untrained activation is seldom as large as a product
            suspect |= within > 8
        mirrored = abs(few[:, 0] - few[:, 1]).sum() < between.sum() / 8
        if not (mirrored or suspect.any()):
            return
        columns = columns_of(tensor, self.places, 8 * MAX_WIDTH)
        roughness = abs(few - few.round()).sum((0, 1))
        ranked = np.flatnonzero(suspect)[roughness[suspect].argsort(kind="stable")]
        place = Place(line, learned=True, wave=bool(taint & WAVE))
        self.evidence.add(columns[:, ranked[:MAX_SUSPECTS]], place)
        if mirrored:
            mix = np.random.default_rng(0).standard_normal((columns.shape[1], 4))
            self.evidence.add(columns @ mix, place._replace(whole=True))
