"""Reads columns of numbers and dates, and settles which mark is the decimal one."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from itertools import chain, count
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from trainkit.data.columns.cells import Cell, as_category, is_usual_mark
from trainkit.data.rules import Rules
from trainkit.errors import InputError

Floats = NDArray[np.floating[Any]]
Decimal = Literal["point", "comma"]
Where = Callable[[int], str]
"""The file and line of a row, from its index."""


@dataclass
class Found:
    """Cells of one sort: how many, and the first few with the indices of their rows."""

    count: int = 0
    first: list[tuple[int, Cell]] = field(default_factory=list)

    def add(self, cells: Sequence[Cell], of_sort: Collection[Cell], start: int) -> None:
        if of_sort:
            found = [(index, cell) for index, cell in enumerate(cells, start) if cell in of_sort]
            self.count += len(found)
            self.first = (self.first + found)[:5]


class NumberReader:
    """One column, a chunk at a time. `read` gives a number's two readings, or a date's parts."""

    def __init__(
        self, read: Callable[[Cell], Sequence[float]], missing: Collection[str], decimal: Decimal | None, rules: Rules
    ) -> None:
        self.read, self.missing, self.decimal = read, missing, decimal
        self.dtype: type[np.floating[Any]] = np.float64 if rules.exact_numbers else np.float32
        self.parts: list[Floats] = []
        self.strays, self.marks = Found(), Found()

    def add(self, cells: Sequence[Cell]) -> None:
        distinct = list(dict.fromkeys(cells))
        values = np.fromiter(chain.from_iterable(map(self.read, distinct)), self.dtype).reshape(len(distinct), -1)
        if self.decimal:
            values[:] = values[:, [int(self.decimal == "comma")]]
        named = np.zeros(len(distinct), bool)
        if self.missing:
            named[:] = [as_category(cell) in self.missing for cell in distinct]
        unread = [distinct[place] for place in np.flatnonzero(np.isnan(values).all(1)) if not named[place]]
        values[named] = np.nan
        start = sum(map(len, self.parts))
        self.strays.add(cells, {cell for cell in unread if not is_usual_mark(cell)}, start)
        self.marks.add(cells, {cell for cell in unread if is_usual_mark(cell) and str(cell).strip()}, start)
        places = dict(zip(distinct, count(), strict=False))
        self.parts.append(values[list(map(places.__getitem__, cells))])

    def take(self) -> Floats:
        parts, self.parts = self.parts, []
        return np.concatenate(parts)


@dataclass
class Notation:
    """How train wrote its numbers, for other data that does not show how it writes them."""

    marks: list[int] = field(default_factory=list)  # 0 for a decimal point, 1 for a decimal comma
    has_thousands: bool = False

    @classmethod
    def fit(cls, columns: Collection[Floats]) -> "Notation":
        marks = sorted({mark for readings in columns for mark in _marks(readings)})
        return cls(marks, len(marks) == 1 and any(_has_thousands(readings, marks[0]) for readings in columns))

    def settle(self, columns: dict[str, Floats], where: Where) -> dict[str, Floats]:
        """One value a cell. For 1.234 its column's other cells decide, else the other columns, else train."""
        own = {name: _marks(readings) for name, readings in columns.items()}
        shared = {mark for marks in own.values() for mark in marks} if len(self.marks) < 2 else {0, 1}
        settled = {}
        for name, readings in columns.items():
            marks = own[name] or shared
            if not marks and self.marks and (self.has_thousands or not _has_thousands(readings, self.marks[0])):
                marks = set(self.marks)
            in_doubt = np.flatnonzero(has_two_values(readings))
            if len(in_doubt) and len(marks) != 1:
                small, large = sorted(readings[in_doubt[0]].tolist(), key=abs)
                raise InputError(
                    f"{where(int(in_doubt[0]))}: the number in {name!r} could be {small:g} or {large:g};"
                    " set data.decimal to point or comma",
                    "data.decimal",
                )
            first, other = readings.T[::-1] if marks == {1} else readings.T
            settled[name] = np.where(np.isnan(first), other, first)
        return settled


def has_two_values(readings: Floats) -> NDArray[np.bool_]:
    return np.asarray(np.abs(readings[:, 0] - readings[:, 1]) > 0)


def _marks(readings: Floats) -> set[int]:
    """The decimal marks that some cell cannot do without."""
    fails = np.isnan(readings)
    return {mark for mark in (0, 1) if (fails[:, 1 - mark] & ~fails[:, mark]).any()}


def _has_thousands(readings: Floats, mark: int) -> bool:
    return bool((np.abs(readings[:, mark]) > np.abs(readings[:, 1 - mark])).any())
