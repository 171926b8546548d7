"""Reads columns of numbers and dates, and settles which mark is the decimal one."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from trainkit.data.columns.cells import Cell, as_category, is_usual_mark
from trainkit.data.columns.coded import Coded, Indices
from trainkit.data.columns.stored.block import Cells
from trainkit.data.rules import Rules
from trainkit.errors import InputError

Floats = NDArray[np.floating[Any]]
Decimal = Literal["point", "comma"]
Where = Callable[[int], str]
"""The file and line of a row, from its index."""

_MOST_FOUND = 5


@dataclass
class Found:
    """Cells of one sort: how many, and the first few with the indices of their rows."""

    count: int = 0
    first: list[tuple[int, Cell]] = field(default_factory=list)

    def add(self, cells: Coded[Cell], is_of_sort: NDArray[np.bool_], rows: Indices) -> None:
        """`is_of_sort` is for each different cell."""
        if is_of_sort.any():
            found = np.flatnonzero(is_of_sort[cells.codes])
            self.count += len(found)
            self.first += [(int(rows[place]), cells[place]) for place in found[: _MOST_FOUND - len(self.first)]]


class CellReader:
    """One column, a block at a time. `read` gives so many numbers for a cell, such as the parts of a date."""

    def __init__(
        self, read: Callable[[Cell], Sequence[float]], width: int, missing: Collection[str], rules: Rules
    ) -> None:
        self._read, self.width, self.missing = read, width, missing
        self.dtype: type[np.floating[Any]] = np.float64 if rules.exact_numbers else np.float32
        self.strays, self.marks, self.num_rows = Found(), Found(), 0

    def read(self, cells: Cells) -> Floats:
        """As (rows, width)."""
        coded = cells.coded()
        values = self._checked(coded, self._values(coded), np.arange(len(cells)))
        self.num_rows += len(cells)
        return values

    def _values(self, cells: Coded[Cell]) -> Floats:
        return np.fromiter(chain.from_iterable(map(self._read, cells.values)), self.dtype).reshape(-1, self.width)

    def _checked(self, cells: Coded[Cell], values: Floats, rows: Indices) -> Floats:
        """From the different cells' values to those of the rows."""
        is_named, is_stray, is_mark = np.zeros((3, len(values)), bool)
        if self.missing:
            is_named[:] = [as_category(cell) in self.missing for cell in cells.values]
        for place in np.flatnonzero(np.isnan(values).all(1) & ~is_named).tolist():
            cell = cells.values[place]
            is_stray[place], is_mark[place] = not is_usual_mark(cell), is_usual_mark(cell) and bool(str(cell).strip())
        values[is_named] = np.nan
        self.strays.add(cells, is_stray, rows + self.num_rows)
        self.marks.add(cells, is_mark, rows + self.num_rows)
        return values[cells.codes]


class NumberReader(CellReader):
    """Gives each number's two readings, with a decimal point and with a decimal comma."""

    def __init__(
        self, read: Callable[[Cell], Sequence[float]], missing: Collection[str], decimal: Decimal | None, rules: Rules
    ) -> None:
        super().__init__(read, 2, missing, rules)
        self.decimal = decimal

    def read(self, cells: Cells) -> Floats:
        rows, others = cells.others(self.missing)
        readings: Floats = np.empty((len(cells), 2), self.dtype)
        if cells.plain is not None:
            readings = self._as_told(cells.plain.readings().astype(self.dtype, copy=False))
            if self.decimal:  # a number with the other mark is a stray
                rows = np.union1d(rows, np.flatnonzero(np.isnan(readings[:, 0])))
                others = cells.take(rows).coded()
        readings[rows] = self._checked(others, self._as_told(self._values(others)), rows)
        self.num_rows += len(cells)
        return readings

    def _as_told(self, readings: Floats) -> Floats:
        if self.decimal:
            readings[:] = readings[:, [int(self.decimal == "comma")]]
        return readings


@dataclass
class Evidence:
    """What a column shows of its decimal mark: 0 is a point, and 1 a comma."""

    marks: set[int] = field(default_factory=set)  # that some cell cannot do without
    thousands: set[int] = field(default_factory=set)  # with which some cell has a group of thousands
    doubt: tuple[int, list[float]] | None = None  # the first row with two values

    def add(self, readings: Floats, start: int) -> bool:
        """Says whether some cell has two values."""
        self.marks |= {mark for mark in (0, 1) if _needs(readings, mark).any()}
        if len(rows := np.flatnonzero(_has_two_values(readings))):
            self.thousands |= {mark for mark in (0, 1) if _has_thousands(readings, mark).any()}
            self.doubt = self.doubt or (start + int(rows[0]), readings[rows[0]].tolist())
        return bool(len(rows))


@dataclass
class Notation:
    """How train wrote its numbers, for other data that does not show how it writes them."""

    marks: list[int] = field(default_factory=list)  # 0 for a decimal point, 1 for a decimal comma
    has_thousands: bool = False

    @classmethod
    def fit(cls, columns: Collection[Evidence]) -> "Notation":
        marks = sorted({mark for column in columns for mark in column.marks})
        return cls(marks, len(marks) == 1 and any(marks[0] in column.thousands for column in columns))

    def settle(self, columns: Mapping[str, Evidence], where: Where) -> dict[str, int]:
        """Each column's mark. For 1.234 its other cells decide, else the other columns, else train."""
        shared = {mark for column in columns.values() for mark in column.marks} if len(self.marks) < 2 else {0, 1}
        settled = {}
        for name, column in columns.items():
            marks = column.marks or shared
            if not marks and self.marks and (self.has_thousands or self.marks[0] not in column.thousands):
                marks = set(self.marks)
            if column.doubt and len(marks) != 1:
                raise _in_doubt(where(column.doubt[0]), name, column.doubt[1])
            settled[name] = int(marks == {1})
        return settled

    def settle_each(self, columns: Mapping[str, Floats], where: Where) -> dict[str, Floats]:
        """One value a cell, where no row may depend on another: its other cells decide, else train."""
        doubts = {name: rows for name, one in columns.items() if len(rows := np.flatnonzero(_has_two_values(one)))}
        settled = {name: with_mark(readings, 0) for name, readings in columns.items()}
        if not doubts:
            return settled
        point, comma = (np.any([_needs(one, mark) for one in columns.values()], 0) for mark in (0, 1))
        problems = []
        for name, rows in doubts.items():
            readings, marks = columns[name][rows], comma[rows].astype(int)
            is_settled = (point[rows] != comma[rows]) & (len(self.marks) < 2)
            if len(self.marks) == 1:
                as_train = ~point[rows] & ~comma[rows] & (self.has_thousands | ~_has_thousands(readings, self.marks[0]))
                marks[as_train], is_settled[as_train] = self.marks[0], True
            problems += [(int(row), name) for row in rows[~is_settled][:1]]
            settled[name][rows] = readings[np.arange(len(rows)), marks]
        if problems:
            row, name = min(problems)
            raise _in_doubt(where(row), name, columns[name][row].tolist())
        return settled


def with_mark(readings: Floats, mark: int) -> Floats:
    """A cell that has no value with this mark has that with the other."""
    return np.where(np.isnan(readings[:, mark]), readings[:, 1 - mark], readings[:, mark])


def _in_doubt(where: str, name: str, values: list[float]) -> InputError:
    small, large = sorted(values, key=abs)
    problem = f"{where}: the number in {name!r} could be {small:g} or {large:g}"
    return InputError(f"{problem}; set data.decimal to point or comma", "data.decimal")


def _has_two_values(readings: Floats) -> NDArray[np.bool_]:
    return np.asarray(np.abs(readings[:, 0] - readings[:, 1]) > 0)


def _needs(readings: Floats, mark: int) -> NDArray[np.bool_]:
    return np.asarray(np.isnan(readings[:, 1 - mark]) & ~np.isnan(readings[:, mark]))


def _has_thousands(readings: Floats, mark: int) -> NDArray[np.bool_]:
    return np.asarray(np.abs(readings[:, mark]) > np.abs(readings[:, 1 - mark]))
